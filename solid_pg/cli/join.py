"""solid-pg join: write the neighbours of many rows to a new table."""

import argparse

from solid_pg.cli import Subparsers
from solid_pg.cli.arguments import add_pairing, opened_table, pairing
from solid_pg.cli.connection import add_dsn


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "join",
        help="find the neighbours of every row, with or without the extension",
        description="Write each query row's nearest rows of a fitted table to TARGET, as query_<key>, <key>, distance "
        "and rank.",
    )
    add_pairing(parser)
    parser.add_argument("-k", type=int, metavar="N", help="neighbours for each query (default: 10 without --radius)")
    parser.add_argument("--radius", type=float, metavar="R", help="the greatest distance of a neighbour")
    parser.add_argument("--queries", metavar="TABLE", help="the table or view of queries (default: TABLE itself)")
    parser.add_argument("--query-filter", metavar="SQL", help="a condition that chooses the queries")
    parser.add_argument("--one-to-one", action="store_true", help="use each row once, for the least total distance")
    add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with opened_table(args) as table:
        table.join(
            args.target,
            k=args.k,
            queries=args.queries,
            query_where=args.query_filter,
            one_to_one=args.one_to_one,
            **pairing(args),
        )
    print(f"Wrote {args.target}.")
