"""Proving what an inspector catches, with test objects."""
