"""What `coal-train` does around the `train` package."""
