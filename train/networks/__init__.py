"""The networks. Each takes normalised NCHW pixels, BGR or grey, of any size."""
