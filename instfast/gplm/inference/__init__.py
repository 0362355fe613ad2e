"""What a fit may claim: errors, tests and warnings."""
