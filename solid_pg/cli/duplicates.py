"""solid-pg duplicates: write the groups of rows that describe the same thing to a new table."""

import argparse

from solid_pg.cli import Subparsers
from solid_pg.cli.arguments import add_pairing, opened_table, pairing
from solid_pg.cli.connection import add_dsn


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "duplicates",
        help="group the rows that describe the same thing, with or without the extension",
        description="Write the rows of a fitted table that have a duplicate to TARGET, as <key>, group_id and "
        "distance. Nothing is deleted.",
    )
    add_pairing(parser)
    parser.add_argument(
        "--radius", type=float, metavar="R", help="the greatest distance between duplicates (default: chosen)"
    )
    add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with opened_table(args) as table:
        table.duplicates(args.target, **pairing(args))
    print(f"Wrote {args.target}.")
