"""A private PostgreSQL server with solid_pg in it."""
