"""From a trained network to checked graphs and engines. Only `graph.fold` and `package` need torch."""
