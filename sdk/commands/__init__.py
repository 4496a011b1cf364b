"""The three command-line programs."""
