"""Readers, metrics, augmentation, networks and training. Importing this package does not import torch."""
