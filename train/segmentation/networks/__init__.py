"""One file for each method. `train.settings.SEGMENTERS` lists them."""
