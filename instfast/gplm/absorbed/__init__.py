"""Fixed effects and large random effects, which are eliminated from the sums and never become columns."""
