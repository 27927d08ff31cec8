"""Sketches, the network that makes them, and the codes of the graph."""
