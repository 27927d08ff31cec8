"""The solid-pg command. Each subcommand is a module whose `register` adds its parser and sets `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TypeAlias

import psycopg

from solid_pg import __version__
from solid_pg.errors import SolidError

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_SUBCOMMANDS = (
    "demo",
    "server",
    "psql",
    "install",
    "load",
    "fit",
    "join",
    "duplicates",
    "plot",
    "extract",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. The exit status is 0, or 1 for an error, 2 for bad usage and 130 for an interrupt."""
    parser = argparse.ArgumentParser(prog="solid-pg", description="Similarity search over rows with NULLs.")
    parser.add_argument("--version", action="version", version=f"solid-pg {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _SUBCOMMANDS:
        import_module(f"{__name__}.{name}").register(subparsers)
    args, unknown = parser.parse_known_args(argv)
    if "passed_on" in args:
        args.passed_on = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        return int(args.run(args) or 0)
    except SolidError as error:
        return _fail(error.message, error.hint)
    except psycopg.Error as error:
        return _fail(error.diag.message_primary or str(error), error.diag.message_hint)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130


def _fail(message: str, hint: str | None = None) -> int:
    text = f"{message.rstrip().removesuffix('.')}. {hint}" if hint else message
    print("solid-pg:", *(line.strip() for line in text.splitlines()), file=sys.stderr)
    return 1
