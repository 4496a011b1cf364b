"""GANs that learn several classes of small pictures."""
