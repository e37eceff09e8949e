"""Gives rows their meaning: which are valid cases, and what the outcome of each is."""
