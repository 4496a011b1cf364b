"""The default inspector."""
