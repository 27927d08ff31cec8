"""`Table`, the psycopg interface, and the statements that it shares with the ORMs."""

from solid_pg.client.table import Estimate, Neighbour, Table, Term

__all__ = ["Estimate", "Neighbour", "Table", "Term"]
