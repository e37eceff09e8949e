"""Recording: asks Jev about a dataset's cases, and writes the run. Only this uses the network."""
