"""Random changes to uint8 HxWxC pictures."""
