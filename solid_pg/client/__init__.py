"""`Table`, the psycopg interface, and the statements that it shares with the ORMs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from solid_pg.client.table import Estimate, Neighbour, Table, Term

__all__ = ["Estimate", "Neighbour", "Table", "Term"]


def __getattr__(name: str) -> Any:
    """`Table` imports the whole engine, which an application that uses only an ORM should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.table"), name)
