"""solid-pg fit: fit a table's distance, in the server if it has the extension and from here if not."""

import argparse
import sys

from solid_pg.cli import Subparsers
from solid_pg.cli.connection import add_dsn, connect
from solid_pg.errors import SolidError

_OPTIONS = ("columns", "metrics", "weights", "method", "cordis", "correlation", "threshold", "sample_rows", "seed")


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "fit",
        help="fit a table's distance, with or without the extension",
        description="Fit a table, so that solid_dist compares its rows. If the database has pgvector but not solid_pg, "
        "the fit runs here and installs the same solid_dist in the table's schema.",
    )
    parser.add_argument("table", metavar="TABLE", help="as in SQL: items, shop.items or '\"Items\"'")
    parser.add_argument("--columns", type=_names, metavar="A,B", help="the attributes (default: chosen by type)")
    parser.add_argument(
        "--metric", dest="metrics", type=_pair, action="append", metavar="COLUMN=METRIC", help="such as title=cosine"
    )
    parser.add_argument(
        "--weight", dest="weights", type=_weight, action="append", metavar="COLUMN=NUMBER", help="such as photo=3"
    )
    parser.add_argument("--method", help="'paper' for the method as published")
    parser.add_argument("--cordis", help="what to correlate: 'pairs' of rows or each row's 'means'")
    parser.add_argument("--correlation", help="the correlation coefficient, such as pearson")
    parser.add_argument("--threshold", type=float, metavar="R", help="ignore correlations under R")
    parser.add_argument("--sample-rows", type=int, metavar="N", help="how many rows to learn from")
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of the sample")
    afterwards = parser.add_mutually_exclusive_group()
    afterwards.add_argument("--index", action="store_true", help="also build the index (needs the extension)")
    afterwards.add_argument("--drop", action="store_true", help="remove the table's model instead")
    add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from solid_pg.client import Table

    options = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
    options |= {name: dict(options[name]) for name in ("metrics", "weights") if name in options}
    if args.drop and options:
        raise SolidError("--drop takes no fitting options", "Leave out either --drop or the options.")
    with connect(args) as connection:
        # The connection already shows the server's notices; only a fit that runs here needs a listener.
        table = Table(connection, args.table)
        if not table.has_extension:
            if args.index:
                raise SolidError(
                    "--index needs the solid_pg extension, which this database does not have",
                    "Leave out --index, or run CREATE EXTENSION solid_pg CASCADE.",
                )
            table = Table(connection, args.table, progress=lambda message: print(message, file=sys.stderr))
        if args.drop:
            table.drop()
            print(f"Dropped the model of {args.table}.")
            return
        with connection.transaction():
            table.fit(**options)
            if args.index:
                table.create_index(seed=args.seed)
    print(f"Fitted {args.table}{'' if table.has_extension else ' without the extension'}.")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _pair(text: str) -> tuple[str, str]:
    column, _, value = text.rpartition("=")
    if not column or not value:
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, not {text!r}")
    return column, value


def _weight(text: str) -> tuple[str, float]:
    column, value = _pair(text)
    try:
        return column, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"the weight of {column} must be a number, not {value!r}") from None
