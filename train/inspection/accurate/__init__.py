"""The larger inspector."""
