"""The pytest adapter. Nothing outside this package imports pytest."""
