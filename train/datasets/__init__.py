"""Finding and reading training data, as people save it. Nothing here imports torch."""
