"""Generators that make more training pictures, and the scenes that are composed from them."""
