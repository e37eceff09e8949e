name: Calibration

on:
  pull_request:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the baseline is read from main's history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # Set the repository variable to where you get the plugin: a git URL or a wheel.
      - run: pip install . "$PLUGIN"
        env:
          PLUGIN: ${{ vars.JEV_CALIBRATION_SOURCE }}
      - run: >
          pytest --jev-calibration
          --jev-calibration-baseline=origin/main
          --jev-calibration-report=calibration-report
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: calibration-report
          path: calibration-report
