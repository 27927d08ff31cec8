"""The demo's steps. Each prints its SQL, runs it and prints the answer."""

from pathlib import Path
from textwrap import dedent

from solid_pg.demo import tables
from solid_pg.demo.tables import Connection
from solid_pg.plotting import canvas, maps
from solid_pg.plotting.tables import read_map

_SHARE_BLANKED = 0.3


def run(connection: Connection, picture: Path) -> None:
    connection.execute("SET client_min_messages = warning")
    connection.execute("CREATE EXTENSION IF NOT EXISTS solid_pg CASCADE")
    connection.execute("RESET client_min_messages")
    tables.check_names_are_free(connection)
    _distance(connection)
    _map(connection, picture)
    _recall(connection)
    _index(connection)


def _distance(connection: Connection) -> None:
    _heading("1. Nearest rows, NULLs and all", tables.PENGUINS_CREDIT)
    tables.load_penguins(connection)
    _show(
        connection,
        "Learn how the attributes stand in for each other. Species is left out, to check the answers by.",
        "CALL solid_fit('penguins', columns => '{island,sex,bill_length,bill_depth,flipper,mass,nitrogen,carbon}');",
    )
    _show(
        connection,
        "Penguin 48 has no recorded sex and no blood test. Which birds are most like it?",
        """
        SELECT t.*, solid_dist(t, q) AS distance
        FROM penguins t, penguins q WHERE q.id = 48
        ORDER BY solid_dist(t, q) LIMIT 6;""",
    )
    _show(
        connection,
        "A distance comes apart into what was measured and what was estimated.",
        "SELECT e.* FROM penguins a, penguins b, solid_explain(a, b) e WHERE a.id = 48 AND b.id = 29;",
    )
    _show(
        connection,
        "A query need not be a stored row.",
        """
        SELECT id, species, flipper, mass FROM penguins t
        ORDER BY solid_dist(t, '{"flipper": 220, "mass": 5400}'::jsonb) LIMIT 3;""",
    )


def _map(connection: Connection, picture: Path) -> None:
    _heading("2. Filling the gaps, and a map")
    _show(connection, "Train a network on the incomplete rows.", "CALL solid_train_aann('penguins');")
    _show(
        connection,
        "Penguin 48 again, filled in, and its place on the map.",
        "SELECT i.*, solid_embed(t) FROM penguins t, solid_impute(t) i WHERE t.id = 48;",
    )
    with canvas.picture(picture) as figure:
        maps.draw(figure, read_map(connection, "penguins", color="species"))
    print(f"\nWrote {picture}, as `solid-pg plot penguins --color species` does.", flush=True)


def _recall(connection: Connection) -> None:
    _heading("3. How many of the true neighbours are found?", tables.DIGITS_CREDIT)
    tables.load_digits(connection)
    _show(
        connection,
        "Each image is four vector(16) columns, one for each quarter.",
        f"CALL solid_fit('digits', columns => '{{{','.join(tables.QUARTERS)}}}');",
    )
    _show(
        connection,
        "Hide 30% of the values and look for the true 10 nearest. The rival sums COALESCE(distance / scale, 1).",
        "SELECT * FROM solid_evaluate('digits');",
    )


def _index(connection: Connection) -> None:
    _heading("4. Indexed search")
    tables.blank_digits(connection, _SHARE_BLANKED)
    _show(
        connection,
        f"Now {_SHARE_BLANKED:.0%} of the quarters have been set to NULL. Index what is left.",
        "CALL solid_create_index('digits');",
    )
    _show(
        connection,
        "The nearest to the first image that has lost half of itself.",
        f"""
        SELECT t.id, t.digit, num_nulls({", ".join(f"t.{name}" for name in tables.QUARTERS)}) AS lost, n.distance
        FROM digits q, solid_knn(q, 6) n JOIN digits t USING (id)
        WHERE q.id = (SELECT min(id) FROM digits WHERE num_nulls({", ".join(tables.QUARTERS)}) = 2)
        ORDER BY n.distance;""",
    )


def _heading(title: str, credit: str | None = None) -> None:
    print(f"\n{title}\n{'=' * len(title)}", *([f"Data: {credit}."] if credit else []), sep="\n")


def _show(connection: Connection, remark: str, statement: str) -> None:
    print(f"\n-- {remark}\n{dedent(statement).strip()}", flush=True)  # Flushed, to come before the notices.
    cursor = connection.execute(statement)
    if cursor.description is not None:
        lines = [[column.name for column in cursor.description], *([_cell(value) for value in row] for row in cursor)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print()
        for line in lines:
            print(" ", *(cell.rjust(width) for cell, width in zip(line, widths, strict=True)), sep="  ")


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return f"{round(value, 3):g}" if isinstance(value, float) else str(value)
