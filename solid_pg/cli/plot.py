"""solid-pg plot: draw a table's map, or the correlations of its attributes."""

import argparse
from pathlib import Path

from solid_pg.cli import Subparsers, connection
from solid_pg.errors import SolidError

MAP_FILE = Path("solid_pg_map.png")
_FACTORS_FILE = Path("solid_pg_factors.png")
_MAP_OPTIONS = ("name", "dims", "color", "group", "order")


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("plot", help="draw a table's map, or its CorDiS heat map")
    parser.add_argument("table", help="as in SQL: items, shop.items, '\"My Items\"'")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=f".png, .svg or .pdf (default: {MAP_FILE})")
    parser.add_argument("--name", help="the network (default: the only one, or 'default', or a temporary one)")
    parser.add_argument("--dims", type=int, choices=[1, 2, 3], help="axes to draw (default: the network's, or 2)")
    parser.add_argument("--color", "--colour", metavar="COLUMN", help="colour the rows by this column")
    parser.add_argument("--group", metavar="COLUMN", help="join the rows that agree in this column with a line")
    parser.add_argument("--order", metavar="COLUMN", help="the order of the rows along each line")
    parser.add_argument("--factors", action="store_true", help=f"draw the heat map (default file: {_FACTORS_FILE})")
    connection.add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from solid_pg.plotting import canvas, correlations, maps, tables

    options = {name: value for name in _MAP_OPTIONS if (value := getattr(args, name)) is not None}
    if args.factors and options:
        raise SolidError(f"--{next(iter(options))} is for maps", "Leave out either it or --factors.")
    if args.order is not None and args.group is None:
        raise SolidError("--order sorts the rows of a group", "Add --group COLUMN.")
    output = args.output or (_FACTORS_FILE if args.factors else MAP_FILE)
    canvas.check_output(output)
    with connection.connect(args) as database, canvas.picture(output) as figure:
        if args.factors:
            correlations.draw(figure, args.table, tables.read_correlations(database, args.table))
        else:
            maps.draw(figure, tables.read_map(database, args.table, **options))
    print(f"Wrote {output}")
