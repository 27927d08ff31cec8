"""solid-pg load: a CSV, TSV or Parquet file into a new table."""

import argparse
import sys
import time
from pathlib import Path

from solid_pg.cli import Subparsers
from solid_pg.cli.connection import add_dsn, connect

_LOG_SECONDS = 5  # Often enough to show life, and too seldom for a small file to print any progress.


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "load",
        help="load a CSV, TSV or Parquet file into a new table",
        description="Load a CSV, TSV or Parquet file into a new table with a primary key. Cells such as [1,2,3] "
        "become vectors. Empty cells are missing, and so are NA, N/A, NaN, NULL and ?. In a text column, "
        "the words are missing only if the file's numbers use them too. A load that fails changes nothing.",
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--table", required=True, metavar="NAME", help="the table to create: name or schema.name")
    parser.add_argument("--replace", action="store_true", help="replace the table if it exists")
    add_dsn(parser)

    columns = parser.add_argument_group("columns (each option may be repeated)")
    for flag, metavar, text in (
        ("--null", "TEXT", "one more marker of a missing value, as in --null=unknown or --null=-200"),
        ("--key", "COLUMN", "the primary key (default: the file's id column if it is unique, else row numbers)"),
        ("--text", "COLUMN", "keep this column as text"),
        ("--number", "COLUMN", "read this column as numbers even if they have leading zeros"),
    ):
        columns.add_argument(flag, action="append", default=[], metavar=metavar, help=text)

    layout = parser.add_argument_group("text files")
    layout.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row holds names; without them, the columns are column_1, column_2 and so on",
    )
    layout.add_argument("--skip", type=_count, metavar="N", help="rows above the table (default: skip a title)")
    layout.add_argument("--delimiter", type=_delimiter, metavar="CHAR", help="a character, or tab (default: detected)")
    layout.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',' (default: detected)")
    layout.add_argument("--encoding", type=_encoding, default="utf-8", help="such as cp1252 (default: utf-8)")
    layout.add_argument("--totals", choices=("keep", "drop"), help="what to do with a last row of totals")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from solid_pg.loading.source import Options
    from solid_pg.loading.table import load

    options = Options(
        nulls=tuple(marker.strip() for marker in args.null),
        text=tuple(args.text),
        number=tuple(args.number),
        header=args.header,
        skip=args.skip,
        delimiter=args.delimiter,
        decimal=args.decimal,
        encoding=args.encoding,
        totals=args.totals,
    )
    report = _Report()
    with connect(args) as conn:
        try:
            loaded = load(
                conn,
                args.file,
                args.table,
                options,
                key=tuple(args.key),
                replace=args.replace,
                notice=report.note,
                progress=report.progress,
            )
        finally:
            report.clear()
    width, encoding = max(map(len, loaded.columns)), sys.stdout.encoding or "utf-8"
    summary = f"loaded {loaded.rows:,} {'row' if loaded.rows == 1 else 'rows'} into {args.table}\n"
    for name, sql in loaded.columns.items():
        summary += f"  {name:{width}}  {sql}{', key' if name in loaded.key else ''}\n"
    # The table is committed by now, so neither the locale nor a reader such as `head -1` should fail the command.
    sys.stdout.write(summary.encode(encoding, "backslashreplace").decode(encoding))


class _Report:
    """Notes and progress on standard error: one changing line on a terminal, a line now and then in a log."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._last = time.monotonic()

    def note(self, text: str) -> None:
        self.clear()
        print(f"note: {text}", file=sys.stderr)

    def progress(self, rows: int) -> None:
        if self._terminal or time.monotonic() - self._last > _LOG_SECONDS:
            self._last = time.monotonic()
            self.clear()
            print(f"copied {rows:,} rows", end="" if self._terminal else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._terminal:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("give a number of rows, 0 or more")
    return int(text)


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise argparse.ArgumentTypeError("give one ASCII character other than a quote, or the word tab")
    return character


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{name} is not an encoding; try utf-8, cp1252 or utf-16") from error
    return name
