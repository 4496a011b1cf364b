"""From a trained network to checked graphs and engines. Only `graph.fold` and `graph.from_torch` need torch."""
