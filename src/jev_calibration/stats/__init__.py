"""Pure statistics. docs/statistics.md gives each formula with its assumptions."""
