"""Rows from files or from memory. Nothing here knows a contract, or what a row means."""
