"""solid-pg fit: fit a table's distance, in the server if it has the extension and from here if not."""

import argparse
import json
from typing import Any

from solid_pg.cli import Subparsers
from solid_pg.cli.arguments import add_table, add_weights, names, opened_table, pair
from solid_pg.cli.connection import add_dsn
from solid_pg.errors import SolidError

_OPTIONS = (
    "columns",
    "metrics",
    "missing",
    "weights",
    "method",
    "cordis",
    "correlation",
    "threshold",
    "sample_rows",
    "seed",
)


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "fit",
        help="fit a table's distance, with or without the extension",
        description="Fit a table, so that solid_dist compares its rows. If the database has pgvector but not solid_pg, "
        "the fit runs here and installs the same functions and index in the table's schema.",
    )
    add_table(parser)
    parser.add_argument("--columns", type=names, metavar="A,B", help="the attributes (default: chosen by type)")
    parser.add_argument(
        "--metric",
        dest="metrics",
        type=_metric,
        action="append",
        metavar="COLUMN=METRIC",
        help="such as title=cosine, bearing=cyclic:360 or band=low,mid,top",
    )
    parser.add_argument(
        "--missing",
        type=_missing,
        action="append",
        metavar="COLUMN=A,B",
        help="values that stand for NULL, such as age=-999; age= for none",
    )
    add_weights(parser)
    parser.add_argument("--method", help="'paper' for the method as published")
    parser.add_argument("--cordis", help="what to correlate: 'pairs' of rows or each row's 'means'")
    parser.add_argument("--correlation", help="the correlation coefficient, such as pearson")
    parser.add_argument("--threshold", type=float, metavar="R", help="ignore correlations under R")
    parser.add_argument("--sample-rows", type=int, metavar="N", help="how many rows to learn from")
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of the sample")
    afterwards = parser.add_mutually_exclusive_group()
    afterwards.add_argument("--index", action="store_true", help="also build the index, or refresh it")
    afterwards.add_argument("--drop", action="store_true", help="remove the table's model, networks and index instead")
    parser.add_argument(
        "--alone", type=names, metavar="A,B", help="with --index: vectors that queries will give on their own"
    )
    add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
    options |= {name: dict(options[name]) for name in ("metrics", "missing", "weights") if name in options}
    if args.drop and options:
        raise SolidError("--drop takes no fitting options", "Leave out either --drop or the options.")
    if args.alone and not args.index:
        raise SolidError("--alone is an option of the index", "Add --index.")
    with opened_table(args) as table:
        if args.drop:
            table.drop()
            print(f"Dropped the model of {args.table}.")
            return
        if args.index:
            table.fit_and_index(alone=args.alone, **options)
        else:
            table.fit(**options)
    done = "Fitted and indexed" if args.index else "Fitted"
    print(f"{done} {args.table}{'' if table.has_extension else ' without the extension'}.")


def _json_or(text: str, plain: Any) -> Any:
    """JSON is for labels that hold a comma or an equals sign."""
    if not text.startswith(("[", "{")):
        return plain
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text} is not valid JSON: {error}") from None


def _metric(text: str) -> tuple[str, Any]:
    column, metric = pair(text)
    if metric.startswith("cyclic:"):
        try:
            return column, {"cyclic": float(metric.removeprefix("cyclic:"))}
        except ValueError:
            raise argparse.ArgumentTypeError(f"the period of {column} must be a number, as in cyclic:360") from None
    return column, _json_or(metric, names(metric) if "," in metric else metric)


def _missing(text: str) -> tuple[str, Any]:
    column, values = pair(text)
    return column, _json_or(values, names(values) if values else [])
