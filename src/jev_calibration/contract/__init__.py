"""Contracts: what is asked, where its run is, and the limits that the run must keep."""
