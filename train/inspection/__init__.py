"""Training an inspector: its frames, and one lesson for each architecture."""
