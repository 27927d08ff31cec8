"""Similarity search over PostgreSQL rows whose features may be NULL."""

__version__ = "0.2.0"
