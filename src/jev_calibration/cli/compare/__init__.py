"""Sets candidates beside a contract's own run."""
