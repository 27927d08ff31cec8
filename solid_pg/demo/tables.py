"""The demo's tables, filled from the public data in data/."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import psycopg
from psycopg import sql
from psycopg.rows import TupleRow

from solid_pg.errors import SolidError
from solid_pg.methods.recall import blank

Connection = psycopg.Connection[TupleRow]

PENGUINS_CREDIT = "Palmer penguins (CC0): Gorman, Williams and Fraser, Palmer Station LTER; Horst, Hill and Gorman"
DIGITS_CREDIT = "Handwritten digits (CC BY 4.0): Alpaydin and Kaynak, UCI Machine Learning Repository, via scikit-learn"
QUARTERS = ("top_left", "top_right", "bottom_left", "bottom_right")

_DATA = Path(__file__).with_name("data")
_MARK = "Made by solid-pg demo, which replaces it on each run."
_PENGUIN_COLUMNS = {
    "island text": "Island",
    "sex text": "Sex",
    "bill_length real": "Culmen Length (mm)",
    "bill_depth real": "Culmen Depth (mm)",
    "flipper integer": "Flipper Length (mm)",
    "mass integer": "Body Mass (g)",
    "nitrogen real": "Delta 15 N (o/oo)",
    "carbon real": "Delta 13 C (o/oo)",
}


def load_penguins(connection: Connection) -> None:
    """344 birds, with the gaps that the field study left."""
    rows = (
        [bird["Species"].split()[0], *(None if bird[key] == "NA" else bird[key] for key in _PENGUIN_COLUMNS.values())]
        for bird in csv.DictReader((_DATA / "penguins-raw.csv").read_text("utf-8").splitlines())
    )
    _replace(connection, "penguins", ["species text", *_PENGUIN_COLUMNS], rows, PENGUINS_CREDIT)


def load_digits(connection: Connection) -> None:
    """1,797 complete images of 8 by 8 pixels, each as four vectors."""
    lines = np.loadtxt(_DATA / "digits.csv.gz", dtype=int, delimiter=",")
    pixels, digits = lines[:, :-1], lines[:, -1]
    quarters = pixels.reshape(-1, 2, 4, 2, 4).swapaxes(2, 3).reshape(-1, 4, 16).tolist()
    rows = ([digit, *map(str, image)] for digit, image in zip(digits.tolist(), quarters, strict=True))
    _replace(connection, "digits", ["digit integer", *(f"{name} vector(16)" for name in QUARTERS)], rows, DIGITS_CREDIT)


def blank_digits(connection: Connection, share: float) -> None:
    """Set about `share` of the quarters to NULL, the same ones on each run."""
    ids = np.array([row[0] for row in connection.execute("SELECT id FROM digits ORDER BY id")])
    hidden = blank(len(ids), len(QUARTERS), share, np.random.default_rng(0))
    for name, mask in zip(QUARTERS, hidden.T, strict=True):
        update = sql.SQL("UPDATE digits SET {} = NULL WHERE id = ANY(%s)").format(sql.Identifier(name))
        connection.execute(update, [ids[mask].tolist()])


def check_names_are_free(connection: Connection) -> None:
    """The demo replaces its own tables and no one else's."""
    for table in ("penguins", "digits"):
        query = "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(%s)"
        for (comment,) in connection.execute(query, [table]):
            if not (comment or "").startswith(_MARK):
                raise SolidError(
                    f"there is a table {table} that the demo did not make",
                    "Rename it, or run the demo in another database with --dsn.",
                )


def _replace(
    connection: Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]], credit: str
) -> None:
    name = sql.Identifier(table)
    definitions = sql.SQL(", ").join(map(sql.SQL, ["id integer PRIMARY KEY", *columns]))
    with connection.transaction():
        if connection.execute("SELECT WHERE to_regclass(%s) IS NOT NULL", [table]).rowcount:
            connection.execute("CALL solid_drop(%s::regclass)", [table])
            connection.execute(sql.SQL("DROP TABLE {}").format(name))
        connection.execute(sql.SQL("CREATE TABLE {} ({})").format(name, definitions))
        connection.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(name, f"{_MARK} {credit}."))
        with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
            for number, row in enumerate(rows, 1):
                copy.write_row([number, *row])
