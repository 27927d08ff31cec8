"""Which database a subcommand talks to: --dsn, else libpq's variables, else the embedded server."""

import argparse
import os
import sys

import psycopg
from psycopg.rows import TupleRow

from solid_pg.errors import SolidError

_LIBPQ_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")


def add_dsn(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dsn", help="URL or libpq string (default: libpq's variables, else the embedded server)")


def conninfo(args: argparse.Namespace) -> str:
    """The connection string to use. If it is the embedded server's, that server is running on return."""
    if args.dsn is not None:
        return str(args.dsn)
    if any(os.environ.get(name) for name in _LIBPQ_VARIABLES):
        return ""
    from solid_pg.embedded import default

    return default.start()


def connect(args: argparse.Namespace) -> psycopg.Connection[TupleRow]:
    """An autocommit connection whose notices go to standard error."""
    target = conninfo(args)
    try:
        connection = psycopg.connect(target, autocommit=True, client_encoding="utf8")
    except psycopg.Error as error:
        raise SolidError(
            str(error).splitlines()[0], "Check --dsn and the PG* variables; with neither, the embedded server is used."
        ) from error
    connection.add_notice_handler(_show)
    return connection


def _show(notice: psycopg.errors.Diagnostic) -> None:
    for label, text in (
        (notice.severity, notice.message_primary),
        ("DETAIL", notice.message_detail),
        ("HINT", notice.message_hint),
    ):
        if text:
            print(f"{label}:  {text}", file=sys.stderr)
