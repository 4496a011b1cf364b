"""One file for each way to save a segmenter's labels. `train.datasets.discovery` lists them."""
