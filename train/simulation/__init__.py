"""Simulated scenes for the demo, the tests and the benchmarks. They are no substitute for real photos."""
