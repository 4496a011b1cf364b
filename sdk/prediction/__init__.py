"""`coal-run predict`."""
