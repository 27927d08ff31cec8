"""The timed half of benchmarks.imputation: the networks through the extension, on synthetic tables."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec

import numpy as np
from psycopg.sql import SQL, Identifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks import database, datasets, forests
from benchmarks.database import Columns, Connection, seconds
from solid_pg.methods.arrays import Array
from solid_pg.methods.network.filling import estimate
from solid_pg.methods.network.training import train
from solid_pg.methods.recall import blank

FACTORS = 5
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0)
_COPY_TRAILER = struct.pack(">h", -1)


def synthetic(rows: int, widths: Sequence[int], missing: float) -> tuple[Columns, Columns]:
    """A table of a few factors plus noise, complete and with gaps."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((rows, FACTORS), dtype=np.float32) / FACTORS**0.5
    columns = {
        f"a{index}": factors @ rng.standard_normal((FACTORS, width), dtype=np.float32)
        + 0.3 * rng.standard_normal((rows, width), dtype=np.float32)
        for index, width in enumerate(widths)
    }
    return columns, database.blanked(columns, blank(rows, len(widths), missing, rng))


def _record(width: int) -> np.dtype[np.void]:
    """A row of binary COPY with an integer key and `width` reals, none of them NULL."""
    return np.dtype([("fields", ">i2"), ("size", ">i4"), ("id", ">i4"), ("cells", "(4,)u1, >f4", (width,))])


def export(connection: Connection, table: str, names: Sequence[str]) -> tuple[Array, Array]:
    """The keys and values of a table of reals, by the fastest way out: binary COPY straight into NumPy."""
    cells = SQL(", ").join(SQL("coalesce({}, 'NaN')::real").format(Identifier(name)) for name in names)
    query = SQL("COPY (SELECT id, {} FROM {}) TO STDOUT (FORMAT binary)").format(cells, Identifier(table))
    with connection.cursor().copy(query) as copy:
        data = b"".join(copy)
    records = np.frombuffer(data[len(_COPY_HEADER) : -len(_COPY_TRAILER)], _record(len(names)))
    return records["id"], records["cells"]["f1"].astype(np.float64)


def through_client(connection: Connection, columns: Columns, fill: Callable[[Array], Array]) -> None:
    """Exports `items`, fills it, and imports the result as `filled`."""
    keys, values = export(connection, "items", list(columns))
    records = np.zeros(len(keys), _record(len(columns)))
    records["fields"], records["size"], records["id"] = len(columns) + 1, 4, keys
    records["cells"]["f0"], records["cells"]["f1"] = (0, 0, 0, 4), fill(values)
    connection.execute("CREATE TABLE filled (LIKE items)")
    with connection.cursor().copy("COPY filled FROM STDIN (FORMAT binary)") as copy:
        copy.write(_COPY_HEADER + records.tobytes() + _COPY_TRAILER)


def statsmodels_fill(X: Array, **options: object) -> Array:
    from statsmodels.multivariate.pca import PCA

    model = PCA(X, ncomp=FACTORS, missing="fill-em", **options)
    return np.where(np.isnan(X), model.projection, X)


def ppca_fill(X: Array) -> Array:
    from ppca_rs import Dataset, PPCATrainer

    dataset = Dataset(X)
    return np.asarray(PPCATrainer(dataset).train(state_size=FACTORS, quiet=True).extrapolate(dataset).numpy())


def imputing(rows: int, missing: float) -> None:
    """Training plus imputing, table to table. The PCA rivals are told the true number of factors."""
    complete, columns = synthetic(rows, [1] * 30, missing)
    truth, gaps = np.hstack(list(complete.values())), np.isnan(np.hstack(list(columns.values())))
    rivals = {
        "IterativeImputer": ("sklearn", IterativeImputer(random_state=0).fit_transform),
        "statsmodels PCA": ("statsmodels", statsmodels_fill),
        "statsmodels PCA, tuned for speed": ("statsmodels", partial(statsmodels_fill, method="eig", tol_em=1e-3)),
        "ppca-rs": ("ppca_rs", ppca_fill),
    }
    with database.connect() as connection:
        database.load(connection, "items", columns)

        def report(name: str, work: Callable[[], object], ours: float | None = None) -> float:
            taken = seconds(work)
            keys, filled = export(connection, "filled", list(columns))
            connection.execute("DROP TABLE filled")
            error = np.sqrt(np.square(filled - truth[keys])[gaps[keys]].mean())
            print(f"| {name} | {taken:.2f} | {taken / (ours or taken):.1f} | {error:.3f} |", flush=True)
            return taken

        def in_database() -> None:
            connection.execute("CALL solid_train_aann('items')")
            connection.execute("CALL solid_impute_table('items', 'filled')")

        print(f"\n| {rows:,} rows by 30 | seconds | times solid_pg | RMSE |\n|---|---|---|---|")
        ours = report("solid_pg", in_database)
        for name, (module, fill) in rivals.items():
            if find_spec(module):
                __import__(module)
                report(name, partial(through_client, connection, columns, fill), ours)
            else:
                print(f"| {name} | not installed | | |")


def embedding(rows: int, missing: float) -> None:
    rows //= 5
    statements = {
        "reading the vectors alone": "SELECT count(vector_send(a0)), count(vector_send(a1)), count(vector_send(a2)) "
        "FROM items",
        "copying the table": "CREATE TABLE result AS SELECT id, a0 + a0 AS a0, a1 + a1 AS a1, a2 + a2 AS a2 FROM items",
        "solid_embed": "SELECT count(solid_embed(t)) FROM items t",
        "solid_embed_table": "CALL solid_embed_table('items', 'result')",
        "solid_impute_table": "CALL solid_impute_table('items', 'result')",
    }
    print(f"\n| {rows:,} rows of 1,000 dimensions | µs a row |\n|---|---|")
    with database.connect() as connection:
        database.load(connection, "items", synthetic(rows, [400, 300, 300], missing)[1])
        connection.execute("SET max_parallel_workers_per_gather = 0")
        connection.execute("CALL solid_train_aann('items')")
        for name, statement in statements.items():
            times = []
            for _ in range(3):
                times.append(seconds(partial(connection.execute, statement)))
                connection.execute("DROP TABLE IF EXISTS result")
            print(f"| {name} | {np.median(times) / rows * 1e6:.1f} |", flush=True)


def training(rows: int, missing: float) -> None:
    """In memory, on few columns, since missForest's time grows fast with their number."""
    X, space = datasets.scaled(list(synthetic(rows // 5, [1] * 6, 0)[0].values()))
    X = datasets.with_gaps(X, space, blank(len(X), len(space.widths), missing, np.random.default_rng(0)))
    print(f"\n| training and filling {len(X):,} rows by 6 | seconds |\n|---|---|")
    print(f"| solid_pg | {seconds(lambda: estimate(train(X, space), X)):.1f} |", flush=True)
    print(f"| missForest | {seconds(lambda: forests.miss_forest(X, space)):.1f} |")


def memory(rows: int, missing: float) -> None:
    print("\n| training on | seconds | peak MB |\n|---|---|---|")
    for name, count, widths in (("4,000 dimensions", rows // 5, [2000, 1000, 1000]), ("100 scalars", rows, [1] * 100)):
        with database.connect() as connection:
            database.load(connection, "items", synthetic(count, widths, missing)[1])
            taken = seconds(partial(connection.execute, "CALL solid_train_aann('items')"))
            print(f"| {count:,} rows of {name} | {taken:.1f} | {database.peak_megabytes(connection):.0f} |", flush=True)


PARTS = {"imputing": imputing, "embedding": embedding, "training": training, "memory": memory}


def run(parts: Sequence[str], rows: int, missing: float) -> None:
    for part in parts:
        PARTS[part](rows, missing)
