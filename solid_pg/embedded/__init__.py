"""A private PostgreSQL server with solid_pg in it, and the files that put solid_pg into any other server."""
