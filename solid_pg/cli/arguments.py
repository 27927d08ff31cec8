"""The arguments that `fit`, `join` and `duplicates` share."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from solid_pg.cli.connection import connect

if TYPE_CHECKING:
    from solid_pg.client import Table


def add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="as in SQL: items, shop.items or '\"Items\"'")


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weight", dest="weights", type=_weight, action="append", metavar="COLUMN=NUMBER", help="such as photo=3"
    )


def add_pairing(parser: argparse.ArgumentParser) -> None:
    """The arguments of both `join` and `duplicates`, which `pairing` reads."""
    add_table(parser)
    parser.add_argument("target", metavar="TARGET", help="the table to write, which must not exist")
    parser.add_argument("--filter", metavar="SQL", help="a condition that chooses the rows of TABLE")
    parser.add_argument("--same", type=names, metavar="A,B", help="columns in which both rows must be equal")
    add_weights(parser)
    parser.add_argument("--exact", action="store_true", help="compare every pair of rows")


def pairing(args: argparse.Namespace) -> dict[str, Any]:
    weights = dict(args.weights) if args.weights else None
    return {"radius": args.radius, "where": args.filter, "same": args.same, "weights": weights, "exact": args.exact}


@contextmanager
def opened_table(args: argparse.Namespace) -> Iterator["Table"]:
    """The table, with the progress of its work on standard error."""
    from solid_pg.client import Table

    def show(message: str) -> None:
        # The connection shows the server's notices itself.
        if not table.has_extension:
            print(message, file=sys.stderr)

    with connect(args) as connection:
        table = Table(connection, args.table, progress=show)
        yield table


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def pair(text: str) -> tuple[str, str]:
    """A column and its value. Either may hold an equals sign, the value only if it is JSON."""
    found = re.fullmatch(r"(.+?)=([\[{].*|[^=]*)", text, re.DOTALL)
    if not found:
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, not {text!r}")
    return found[1], found[2]


def _weight(text: str) -> tuple[str, float]:
    column, value = pair(text)
    try:
        return column, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"the weight of {column} must be a number, not {value!r}") from None
