"""A tour of solid_pg on two real tables."""
