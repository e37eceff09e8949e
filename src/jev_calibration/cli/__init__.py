"""The `jev-calibration` command. Each subcommand has `add_arguments` and `run`."""
