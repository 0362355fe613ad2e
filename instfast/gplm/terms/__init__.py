"""The terms of a model, and the columns that they make."""
