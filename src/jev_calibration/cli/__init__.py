"""The `jev-calibration` command. Each subcommand is a module with a `run` function."""
