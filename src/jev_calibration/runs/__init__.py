"""Runs: any supported file becomes batches of rows, and one path turns those into columns."""
