"""solid-pg server: start, stop or ask after the embedded server."""

import argparse

from solid_pg.cli import Subparsers

_NOT_RUNNING = 3  # As pg_ctl and init scripts have it.


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("server", help="start, stop or check the embedded PostgreSQL server")
    parser.add_argument("action", choices=["start", "stop", "status"])
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from solid_pg.embedded import default

    server = default.server()
    if args.action == "start":
        default.start()
    elif args.action == "stop":
        server.stop()
    pid = server.pid()
    if pid is None:
        print(f"PostgreSQL {server.version} is not running (data in {server.data})")
        return 0 if args.action == "stop" else _NOT_RUNNING
    print(f"PostgreSQL {server.version} is running (process {pid}, data in {server.data})")
    print(server.url(default.DATABASE))
    return 0
