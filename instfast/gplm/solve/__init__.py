"""From sums over the rows to coefficients and penalties."""
