"""solid-pg psql: become psql, connected as any other subcommand would be."""

import argparse
import os
import shutil

from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from solid_pg.cli import Subparsers, connection


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "psql", help="open psql", epilog="Every other argument goes to psql.", allow_abbrev=False
    )
    connection.add_dsn(parser)
    parser.set_defaults(run=run, passed_on=[])


def run(args: argparse.Namespace) -> None:
    from solid_pg.embedded import runtime

    parameters = conninfo_to_dict(connection.conninfo(args))
    # As variables, the password stays out of the process list, and the user's -d or -U keeps the same server.
    for option in pq.Conninfo.get_defaults():
        if option.envvar and option.keyword.decode() in parameters:
            os.environ[option.envvar.decode()] = str(parameters.pop(option.keyword.decode()))
    rest = ["--dbname", make_conninfo("", **parameters)] if parameters else []
    version = runtime.chosen_version()
    search = os.pathsep.join([str(runtime.location(version) / "bin"), *os.get_exec_path()])
    program = shutil.which("psql", path=search) or runtime.ensure(version) / "bin" / "psql"
    os.execv(program, [program, *rest, *args.passed_on])
