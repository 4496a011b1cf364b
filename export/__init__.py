"""From a trained network to checked graphs and engines. Only `fold` and `package` need torch."""
