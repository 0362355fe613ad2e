"""The laws of the response."""
