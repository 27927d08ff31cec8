"""Time `solid-pg load` against psql's \\copy of the same file into a ready table."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks import database
from solid_pg.embedded import default, runtime

MISSING = 0.2
CHUNK_ROWS = 50_000

Maker = Callable[[np.random.Generator, int], pa.Array]


def floats(rng: np.random.Generator, rows: int) -> pa.Array:
    return pa.array(rng.normal(50, 20, rows).round(4), mask=rng.random(rows) < MISSING)


def integers(rng: np.random.Generator, rows: int) -> pa.Array:
    return pa.array(rng.integers(0, 100_000, rows), mask=rng.random(rows) < MISSING)


def counts(rng: np.random.Generator, rows: int) -> pa.Array:
    """Never missing: the load would skip a row with no values, and \\copy would keep it."""
    return pa.array(rng.integers(0, 100, rows))


def labels(rng: np.random.Generator, rows: int) -> pa.Array:
    return pa.array(["north", "south, coastal", "east", "west", None]).take(rng.integers(0, 5, rows))


def dates(rng: np.random.Generator, rows: int) -> pa.Array:
    return pa.array(rng.integers(10_000, 20_000, rows).astype("datetime64[D]"))


def vectors(rng: np.random.Generator, rows: int) -> pa.Array:
    numerals = pa.array(rng.normal(size=rows * 16).round(4)).cast(pa.string())
    lists = pa.ListArray.from_arrays(np.arange(rows + 1) * 16, numerals, mask=pa.array(rng.random(rows) < MISSING))
    return pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")


FILES: dict[str, list[Maker]] = {
    "10 numbers": [floats] * 7 + [integers, integers, counts],
    "numbers, text, date": [floats] * 3 + [integers] * 2 + [labels] * 2 + [dates],
    "vector(16), 2 numbers": [vectors, floats, counts],
}


def write(path: Path, makers: Sequence[Maker], rows: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, CHUNK_ROWS):
            chunk = pa.table({f"c{at}": make(rng, min(CHUNK_ROWS, rows - start)) for at, make in enumerate(makers)})
            csv.write_csv(chunk, file, csv.WriteOptions(include_header=start == 0))


def measure(connection: database.Connection, path: Path, width: int, repeats: int) -> list[float]:
    """Median seconds of the load, of \\copy into a table like the load's, and of \\copy into one with no key."""
    url = default.server().url(connection.info.dbname)
    psql = str(runtime.location(runtime.chosen_version()) / "bin" / "psql")
    columns = ", ".join(f"c{at}" for at in range(width))

    def timed(*arguments: str) -> float:
        connection.execute("CHECKPOINT")
        return database.seconds(lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL))

    def copy(table: str) -> float:
        return timed(psql, "-X", url, "-c", f"\\copy {table} ({columns}) FROM '{path}' (FORMAT csv, HEADER)")

    times = []
    for _ in range(repeats):
        load = timed(sys.executable, "-m", "solid_pg", "load", str(path), "--table", "loaded", "--dsn", url)
        connection.execute("CREATE TABLE keyed (LIKE loaded INCLUDING ALL)")
        connection.execute("ALTER TABLE keyed ALTER id SET START 1 RESTART")
        connection.execute(f"CREATE TABLE keyless AS SELECT {columns} FROM loaded WITH NO DATA")
        times.append((load, copy("keyed"), copy("keyless")))
        digests = [
            connection.execute(f"SELECT count(*), sum(hashtext(({columns})::text)) FROM {table} WHERE id <= 20000")
            for table in ("loaded", "keyed")
        ]
        if digests[0].fetchone() != digests[1].fetchone():
            raise SystemExit("the load and \\copy gave different rows")
        connection.execute("DROP TABLE loaded, keyed, keyless")
    return [statistics.median(series) for series in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(f"{args.rows:,} rows; median of {args.repeats}; whole commands, start-up included\n")
    print("| file | MB | load (s) | \\copy, same key (s) | ratio | \\copy, no key (s) | ratio |")
    print("|---|---|---|---|---|---|---|")
    with database.connect("vector") as connection, tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "rows.csv"
        for name, makers in FILES.items():
            write(path, makers, args.rows)
            load, keyed, keyless = measure(connection, path, len(makers), args.repeats)
            figures = " | ".join(f"{figure:.2f}" for figure in (load, keyed, load / keyed, keyless, load / keyless))
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
