"""GANomaly, and its light form for belts."""
