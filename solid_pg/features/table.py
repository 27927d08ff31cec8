"""The table that extraction fills: a text key, and a vector column per attribute.

A column's comment names its extractor. That record needs no extension of ours, follows a rename, and is dumped
and dropped with the column.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import psycopg

from solid_pg.engine.db.quoting import NAME_BYTES, ident, literal
from solid_pg.errors import NOT_READY, OVER_LIMIT, SolidError
from solid_pg.features.extractors import EXTRACTORS, Vector

KEY = "id"
_RECORD = "solid-pg extract: "
_STAGE = "pg_temp.solid_extracted"


class FeatureTable:
    """A table that may not exist yet. `recorded` holds the extractor of each column that extraction has made."""

    def __init__(self, connection: psycopg.Connection[Any], name: str) -> None:
        self._connection = connection
        [(parts, has_vector)] = connection.execute("SELECT parse_ident(%s), to_regtype('vector') IS NOT NULL", [name])
        if not has_vector:
            raise SolidError("the database has no type vector", "Run CREATE EXTENSION solid_pg CASCADE.", NOT_READY)
        self._name = name
        self._sql = ident(*parts)
        self._comments: dict[str, str] = dict(
            connection.execute(
                "SELECT attname, coalesce(col_description(attrelid, attnum), '') FROM pg_attribute"
                " WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped",
                [self._sql],
            ).fetchall()
        )
        known = {_RECORD + extractor: extractor for extractor in EXTRACTORS}
        self.recorded = {column: known[text] for column, text in self._comments.items() if text in known}
        if self._comments and not (self.recorded and KEY in self._comments):
            raise SolidError(f"table {name} exists and was not made by solid-pg extract", "Choose another name.")

    def check(self, attribute: str, extractor: str | None) -> None:
        """Refuse an attribute that cannot be a column, or whose new vectors would not match the stored ones."""
        if attribute == KEY:
            raise SolidError(f'an attribute cannot be called "{KEY}", which is the key', "Rename its files.")
        if len(attribute.encode()) > NAME_BYTES:
            raise SolidError(f'the name "{attribute}" is over {NAME_BYTES} bytes long', "Rename its files.", OVER_LIMIT)
        if attribute in self._comments and attribute not in self.recorded:
            raise SolidError(
                f'column "{attribute}" of {self._name} has no recorded extractor',
                f"Rename its files, or restore the column's comment, such as '{_RECORD}lbp'.",
            )
        if extractor and self.recorded.get(attribute, extractor) != extractor:
            raise SolidError(
                f'column "{attribute}" of {self._name} holds {self.recorded[attribute]} features, not {extractor}',
                "Leave out --features, or extract into a new table.",
            )

    def write(self, extractors: Mapping[str, str], rows: Iterable[tuple[str, Mapping[str, Vector]]]) -> None:
        """Insert or update `rows`, all or none, setting each attribute of `extractors` to its vector or to NULL."""
        execute = self._connection.execute
        definitions = {name: f"{ident(name)} vector({EXTRACTORS[used].width})" for name, used in extractors.items()}
        columns = ", ".join(map(ident, extractors))
        stored, new = (", ".join(ident(side, name) for name in extractors) for side in ("stored", "excluded"))
        with self._connection.transaction():
            if not self._comments:
                execute(f"CREATE TABLE {self._sql} ({KEY} text PRIMARY KEY)")
            # Staged first, so that an existing table is not locked while images are being read.
            execute(f"CREATE TABLE {_STAGE} ({KEY} text, {', '.join(definitions.values())})")
            with self._connection.cursor().copy(f"COPY {_STAGE} FROM STDIN") as copy:
                for key, vectors in rows:
                    copy.write_row([key, *(_text(vectors.get(name)) for name in extractors)])
            for name, used in extractors.items():
                if name not in self.recorded:
                    execute(f"ALTER TABLE {self._sql} ADD COLUMN {definitions[name]}")
                    execute(f"COMMENT ON COLUMN {self._sql}.{ident(name)} IS {literal(_RECORD + used)}")
            execute(
                f"INSERT INTO {self._sql} AS stored ({KEY}, {columns}) SELECT * FROM {_STAGE} ON CONFLICT ({KEY})"
                f" DO UPDATE SET ({columns}) = ROW({new}) WHERE ({stored}) IS DISTINCT FROM ({new})"
            )
            execute(f"DROP TABLE {_STAGE}")
            execute(f"ANALYZE {self._sql}")


def _text(vector: Vector | None) -> str | None:
    return None if vector is None else str(vector.tolist())
