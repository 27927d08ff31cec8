"""solid-pg demo: load two real tables, and search them."""

import argparse
from pathlib import Path

from solid_pg.cli import Subparsers, connection
from solid_pg.cli.plot import MAP_FILE


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("demo", help="load two real tables and show the distance, the map and the index")
    parser.add_argument("-o", "--output", type=Path, default=MAP_FILE, metavar="FILE", help="default: %(default)s")
    connection.add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from solid_pg.demo import tour
    from solid_pg.plotting import canvas

    canvas.check_output(args.output)
    with connection.connect(args) as database:
        tour.run(database, args.output)
    print("\nThe tables penguins and digits are still there. Explore them with `solid-pg psql`.")
