"""Attributes, sampling, the catalog, generated SQL and the index, over one small database protocol."""
