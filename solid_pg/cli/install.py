"""solid-pg install: put the extension and the package into an existing server."""

import argparse
from pathlib import Path

from solid_pg import __version__
from solid_pg.cli import Subparsers


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("install", help="install the extension into a PostgreSQL server on this machine")
    parser.add_argument("--pg-config", default="pg_config", metavar="PATH", help="the server's pg_config")
    parser.add_argument("--python", type=Path, metavar="PATH", help="PL/Python's interpreter (default: found from it)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from solid_pg.install import existing

    target = existing.inspect(args.pg_config, args.python)
    existing.install(target)
    print(f"Installed solid_pg {__version__} for PostgreSQL {target.version}")
    print(f"  extension: {target.extensions}")
    print(f"  package:   {target.site / 'solid_pg'}")
    print("As a superuser, in each database: CREATE EXTENSION solid_pg CASCADE;  (or ALTER EXTENSION solid_pg UPDATE;)")
