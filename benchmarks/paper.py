"""Figures 2 to 4 of the SOLID paper, through the extension: python -m benchmarks.paper FOLDER"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks import paper_report as report
from benchmarks.database import Columns, Connection, blanked, connect
from benchmarks.paper_methods import DELETION, METHODS, PAPER, Answers, Array, Search, replace
from benchmarks.paper_report import KS, SHARES
from docs import fonts
from solid_pg.features import extract
from solid_pg.methods.recall import blank

TIMED_SHARE, TIMED_K = 0.15, 15


def font_table() -> Columns:
    """The worked example's letters, none missing."""
    with tempfile.TemporaryDirectory() as name:
        fonts.render(Path(name), missing=0)
        rows = sorted(Path(name).iterdir())
        return {a: np.array([extract(row / f"{a}.png", "zernike") for row in rows]) for a in fonts.LETTERS}


def split(table: Columns, queries: int, rng: np.random.Generator) -> tuple[Columns, Columns]:
    """A random half of the rows to store, and at most `queries` of the others to ask with."""
    stored, held_out = np.array_split(rng.permutation(_rows(table)), 2)
    return {a: v[stored] for a, v in table.items()}, {a: v[held_out[:queries]] for a, v in table.items()}


def thinned(table: Columns, share: float, rng: np.random.Generator) -> Columns:
    return blanked(table, blank(_rows(table), len(table), share, rng))


def jaccard(truth: Answers, found: Answers) -> list[float]:
    """The mean over the queries, for each of KS."""
    pairs = list(zip(truth, found, strict=True))
    return [float(np.mean([len({*a[:k]} & {*b[:k]}) / len({*a[:k], *b[:k]}) for a, b in pairs])) for k in KS]


def quality(connection: Connection, stored: Columns, queries: Columns, rng: np.random.Generator) -> Array:
    """Jaccard, by (incomplete queries or table, method, share, k). Every method meets the same gaps."""
    k = max(KS)
    complete = _prepare(connection, DELETION, stored)(queries, k)
    # The paper's distance scales attributes differently, so it is held to its own answer on complete rows.
    truth = dict.fromkeys(METHODS, complete) | {PAPER: _prepare(connection, PAPER, stored)(queries, k)}
    thin_queries = [thinned(queries, share, rng) for share in SHARES]
    thin_tables = [thinned(stored, share, rng) for share in SHARES]
    by_queries, by_table = [], []
    for name in METHODS:
        search = _prepare(connection, name, stored)
        by_queries.append([jaccard(truth[name], search(thin, k)) for thin in thin_queries])
        by_table.append([jaccard(truth[name], _prepare(connection, name, thin)(queries, k)) for thin in thin_tables])
    return np.array([by_queries, by_table])


def timing(connection: Connection, stored: Columns, queries: Columns, rng: np.random.Generator) -> Array:
    """Seconds, by (method, preparing or answering), with gaps in the table and the queries alike."""
    stored, queries = thinned(stored, TIMED_SHARE, rng), thinned(queries, TIMED_SHARE, rng)
    times = []
    for method in METHODS.values():
        replace(connection, "stored", stored)
        start = time.perf_counter()
        search = method(connection, stored)
        ready = time.perf_counter()
        search(queries, TIMED_K)
        times.append([ready - start, time.perf_counter() - ready])
    return np.array(times)


def _prepare(connection: Connection, method: str, stored: Columns) -> Search:
    replace(connection, "stored", stored)
    return METHODS[method](connection, stored)


def _rows(table: Columns) -> int:
    return len(next(iter(table.values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="FOLDER", type=Path, nargs="?", help="without it, only the fonts are used")
    parser.add_argument("--tables", nargs="+", help="fonts, or .npz files of the folder (default: mstspine handpd)")
    parser.add_argument("--only", choices=["quality", "time"], help="Figures 2 and 3, or Figure 4")
    parser.add_argument("--queries", type=int, default=50, help="at most this many per table (50)")
    parser.add_argument("--repeats", type=int, default=1, help="random splits per table (1)")
    parser.add_argument("--out", type=Path, default=Path("docs/images"), help="folder for the plots (docs/images)")
    args = parser.parse_args()
    names = args.tables or (["mstspine", "handpd"] if args.data else ["fonts"])
    if args.data is None and names != ["fonts"]:
        parser.error("every table but the fonts needs a folder")
    tables = {name: font_table() if name == "fonts" else datasets.read(args.data / f"{name}.npz") for name in names}
    args.out.mkdir(parents=True, exist_ok=True)
    with connect() as connection:
        # Python starts in the server once per connection, which is no part of any method's time.
        _prepare(connection, PAPER, next(iter(tables.values())))
        parts = ("quality", quality, partial(report.quality, out=args.out)), ("time", timing, report.timing)
        for part, measure, show in parts:
            if args.only not in (None, part):
                continue
            results = {}
            for name, table in tables.items():
                print(f"{part} on {name}: {_rows(table)} rows, {len(table)} attributes", file=sys.stderr)
                rng = np.random.default_rng(0)
                runs = [measure(connection, *split(table, args.queries, rng), rng) for _ in range(args.repeats)]
                results[name] = np.mean(runs, axis=0)
            show(results)


if __name__ == "__main__":
    main()
