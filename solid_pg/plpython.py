"""The entry points that the extension's PL/Python functions call.

PL/Python adds a traceback to every error that leaves Python. So an entry point that fails keeps its error and
returns NULL, and `solid._checked` raises it from PL/pgSQL. numpy is imported on first use.
"""

import importlib
import json
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from solid_pg import __version__
from solid_pg.engine.db import plpy_database
from solid_pg.engine.db.database import value
from solid_pg.engine.db.plpy_database import PlpyDatabase
from solid_pg.engine.db.quoting import dumps
from solid_pg.errors import NOT_READY, SolidError

P = ParamSpec("P")
T = TypeVar("T")

_LIBRARIES = ("numpy", "scipy", "threadpoolctl")

_failure: dict[str, str | None] = {}
_started = False


def _check_version(db: PlpyDatabase) -> None:
    installed = value(
        db, "SELECT extversion FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'solid_pg'"
    )
    if installed != __version__:
        raise SolidError(
            f"the solid_pg extension is version {installed}, but its Python package is version {__version__}",
            "Run solid-pg install, then ALTER EXTENSION solid_pg UPDATE in a new connection.",
            NOT_READY,
        )


def _start(db: PlpyDatabase) -> None:
    """Once per backend. Each has its own numpy, so a thread for each core in each would swamp the server."""
    global _started
    _check_version(db)
    threads = int(os.environ.setdefault("OPENBLAS_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1")))
    try:
        import numpy  # noqa: F401
        import threadpoolctl
    except ImportError as error:
        raise SolidError(f"the server's Python lacks {error.name}", "Run solid-pg install.", NOT_READY) from None
    threadpoolctl.threadpool_limits(threads)
    _started = True


def _entry(function: Callable[Concatenate[PlpyDatabase, P], T]) -> Callable[Concatenate[Any, P], T | None]:
    @wraps(function)
    def guarded(plpy: Any, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        db = PlpyDatabase(plpy)
        try:
            if not _started:
                _start(db)
            import numpy

            # NaN is how the engine says "missing", so arithmetic that makes one is no cause for a warning in the log.
            with numpy.errstate(all="ignore"):
                return function(db, *args, **kwargs)
        except SolidError as error:
            _failure.update(sqlstate=error.sqlstate, message=error.message, hint=error.hint, detail=None)
        except plpy.SPIError as error:
            _, detail, hint, *_ = error.spidata
            _failure.update(sqlstate=_sqlstate(error), message=error.args[0], hint=hint, detail=detail)
        return None

    return guarded


def _sqlstate(error: Any) -> str:
    """PostgreSQL packs the five characters into six bits each."""
    return "".join(chr((error.spidata[0] >> shift & 0x3F) + ord("0")) for shift in range(0, 30, 6))


def failure() -> str:
    """The error that the last entry point kept."""
    kept = dumps({key: text for key, text in _failure.items() if text})
    _failure.clear()
    return kept


run_pending = plpy_database.run_pending


@_entry
def call(db: PlpyDatabase, job: str, arguments: str, caller_path: str) -> str:
    """Run a procedure or a set-returning function, all or nothing."""
    import threadpoolctl

    from solid_pg.engine.operations import jobs

    _check_version(db)
    db.caller_path = caller_path
    setting = value(db, "SELECT current_setting('solid.threads', true)") or ""
    threads = min(int(setting), os.cpu_count() or 1) if setting.isdecimal() and int(setting) else None
    with db.attempt(), threadpoolctl.threadpool_limits(threads):
        return dumps(jobs.run(db, job, json.loads(arguments)))


@_entry
def embed(db: PlpyDatabase, oid: int, name: str, layout: str, packed: bytes) -> list[float]:
    from solid_pg.engine.network.loaded import load

    loaded = load(db, oid, name, layout)
    return list(loaded.network.embed(loaded.coordinates.read([packed]))[0].tolist())


@_entry
def impute(db: PlpyDatabase, oid: int, name: str, layout: str, packed: bytes, everywhere: bool | None = None) -> str:
    from solid_pg.engine.network.fills import fills
    from solid_pg.engine.network.loaded import load

    loaded = load(db, oid, name, layout)
    found = fills(loaded, [packed], bool(everywhere))
    return dumps({loaded.part.columns[position]: values[0] for position, _, values in found})


@_entry
def estimate(db: PlpyDatabase, oid: int, name: str, layout: str, packed: bytes, everywhere: bool | None) -> str:
    from solid_pg.engine.network.fills import estimates
    from solid_pg.engine.network.loaded import load

    return dumps(estimates(load(db, oid, name, layout), packed, bool(everywhere)))


@_entry
def embed_batch(db: PlpyDatabase, oid: int, name: str, layout: str, packed: list[bytes]) -> list[Any]:
    from solid_pg.engine.network.batches import embedded
    from solid_pg.engine.network.loaded import load

    return embedded(load(db, oid, name, layout), packed)


@_entry
def impute_batch(
    db: PlpyDatabase, oid: int, name: str, layout: str, packed: list[bytes], everywhere: bool, seed: list[int] | None
) -> list[Any]:
    from solid_pg.engine.network.batches import imputed
    from solid_pg.engine.network.loaded import load

    return imputed(load(db, oid, name, layout), packed, everywhere, seed)


def maintain(plpy: Any, force: bool) -> None:
    """Refresh each table that the caller owns in a transaction of its own, where the call allows that."""
    db = PlpyDatabase(plpy)
    if value(db, "SELECT pg_catalog.pg_is_in_recovery()"):
        db.notice("this server is a standby; nothing to maintain")
        return
    for row in db.rows("SELECT oid, label FROM solid._owned"):
        arguments = dumps({"relation": row["oid"], "force": force})
        try:
            db.prepared("SELECT solid._maintain($1::pg_catalog.jsonb)", arguments)
        except plpy.spiexceptions.QueryCanceled:
            raise
        except plpy.SPIError as error:
            plpy.warning(f"could not refresh {row['label']}: {error.args[0]}", hint=error.spidata[2] or "")
        with suppress(plpy.spiexceptions.InvalidTransactionTermination):
            plpy.commit()


def versions() -> str:
    """What `solid_doctor` reports of the server's Python."""

    def version(name: str) -> str | None:
        try:
            return str(importlib.import_module(name).__version__)
        except ImportError:
            return None

    return dumps({"python": platform.python_version(), "package": __version__} | {n: version(n) for n in _LIBRARIES})
