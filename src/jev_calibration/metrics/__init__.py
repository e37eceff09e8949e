"""What gates measure, and the registry that lists them. Nothing here compares with a limit."""
