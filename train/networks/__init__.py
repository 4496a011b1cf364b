"""The layers and pretrained encoders that several networks share."""
