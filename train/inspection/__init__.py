"""Training an inspector: its frames, its report, and a folder for each method."""
