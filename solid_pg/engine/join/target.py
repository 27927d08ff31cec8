"""The new table that a job writes: keys of the user's rows, and numbers."""

from collections.abc import Mapping, Sequence

from solid_pg.engine.attributes.custom import as_caller
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.numerals import number_lists
from solid_pg.engine.db.quoting import cut_name, ident
from solid_pg.engine.db.relation import unused
from solid_pg.engine.db.tables import target_name
from solid_pg.engine.join.reading import Source
from solid_pg.methods.arrays import Array

_BATCH_ROWS = 50_000  # about 2 MB of text in a statement


class Target:
    def __init__(self, db: Backend, name: str | None, keys: Mapping[str, Source], numbers: Mapping[str, str]) -> None:
        """Creates it. `keys` maps a prefix to the source whose key takes it, and `numbers` a name to its type."""
        self._db, self._table, self.label, self.rows = db, target_name(db, name), name, 0
        self._numbers = list(numbers.values())
        self._keys = [column for source in keys.values() for column in source.key]
        taken = [column.name for column in keys[""].key]
        fields = []
        for i, (prefix, source) in enumerate(keys.items()):
            for column in source.key:
                label = column.name
                if prefix:
                    taken.append(label := unused(cut_name(prefix + label), taken))
                fields.append(f"t{i}.{ident(column.name)} AS {ident(label)}")
        fields += [f"NULL::{sql_type} AS {ident(unused(label, taken))}" for label, sql_type in numbers.items()]
        tables = ", ".join(f"{source.relation.sql} t{i}" for i, source in enumerate(keys.values()))
        with as_caller(db):
            db.rows(f"CREATE TABLE {self._table} AS SELECT {', '.join(fields)} FROM {tables} WITH NO DATA")

    def write(self, keys: Sequence[Array], numbers: Sequence[Array]) -> None:
        """One array for each column. Keys are elements of an array literal. Distances are in single precision."""
        types = ["pg_catalog.text"] * len(keys) + ["real" if t == "double precision" else t for t in self._numbers]
        casts = [column.sql_type for column in self._keys] + self._numbers
        fields = (
            f"pg_catalog.unnest(${i}::pg_catalog.text::{sent}[])::{cast}"
            for i, (sent, cast) in enumerate(zip(types, casts, strict=True), 1)
        )
        insert = f"INSERT INTO {self._table} SELECT {', '.join(fields)}"
        for start in range(0, len(keys[0]), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            lists = ["{" + ",".join(key[batch].tolist()) + "}" for key in keys]
            lists += [_listed(values[batch]) for values in numbers]
            with as_caller(self._db):
                self._db.rows(insert, *lists)
        self.rows += len(keys[0])


def _listed(values: Array) -> str:
    if values.dtype.kind == "f":
        return number_lists(values[None], "{}", 9)[0]
    return "{" + str(values.tolist())[1:-1] + "}"
