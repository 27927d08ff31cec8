"""Fair, repeatable samples that read a bounded part of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Coded, Profile
from solid_pg.engine.attributes.packing import Packing, Records, operands
from solid_pg.engine.db.database import Database, Row, caller_path
from solid_pg.engine.db.quoting import array, ident
from solid_pg.engine.db.relation import Relation
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods.arrays import Floats, Mask

# Rows of one page are alike in a sorted table, so a sample is thinned from many pages.
_PAGES = 1_500
_BYTES = 64_000_000
# An attribute in fewer sampled rows than this is rare. Seeking it among _ROWS_SOUGHT finds one in 0.1% of rows.
_ENOUGH = 100
_ROWS_SOUGHT = 150_000
_MOST_EXTRA = 600
_TRAINING_CELLS = 25_000_000
_CHUNK_CELLS = 1_000_000


@dataclass(frozen=True)
class Sample:
    packing: Packing
    records: Records
    texts: dict[int, list[str | None]]
    """The values of the textual attributes, by position."""
    fair_rows: int
    """Rows past this many were drawn for having a rare attribute."""
    table_rows: int
    """An estimate."""

    def present(self, position: int) -> Mask:
        if position in self.packing.customs:
            return np.array([text is not None for text in self.texts[position]])
        return np.asarray(~np.isnan(self.packing.values(self.records, position)).all(axis=1))

    def _chunks(self, position: int) -> Iterator[Floats]:
        """An attribute's values that are present, a few rows at a time."""
        rows, cells = np.flatnonzero(self.present(position)), self.packing.cells(self.records, position)
        step = _CHUNK_CELLS // cells.shape[1] + 1
        for start in range(0, len(rows), step):
            yield self.packing.coded[position].values(cells[rows[start : start + step]])

    def measured(self, position: int, scale: float) -> Attribute:
        """An attribute with its scale, and what else the sample shows of it."""
        return replace(
            self.packing.attributes[position].measured(self._chunks(position), scale),
            scale=float(np.clip(scale, *limits.SCALES)) if scale > 0 else 1.0,
            present=float(self.present(position)[: self.fair_rows].mean()),
        )

    def profile(self, position: int) -> Profile:
        return self.packing.attributes[position].profile(self._chunks(position), self.texts.get(position, ()))


class Sampler:
    """Draws from one relation, with the caller's rights. Views and shards have no pages and are read through."""

    def __init__(self, db: Database, relation: Relation, seed: int) -> None:
        self._db = db
        self._relation = relation
        self._seed = seed
        self._paged = relation.kind in "rpm" and not relation.sharded
        self._share = self._share_of(_PAGES)
        seen = self._count()
        while seen < _PAGES and self._share < 1:  # Mostly empty pages.
            self._share = min(1.0, self._share * 8)
            seen = self._count()
        if seen < 2:
            state = "has only one row" if seen else "is empty"
            raise SolidError(f"{relation.label} {state}", "Load at least two rows first.", BAD_DATA)
        self.table_rows = round(seen / self._share)

    def _share_of(self, pages: int) -> float:
        return min(1.0, pages / max(1, self._relation.pages)) if self._paged else 1.0

    def _source(self, share: float) -> str:
        if share == 1:
            return f"{self._relation.sql} t"
        return f"{self._relation.sql} t TABLESAMPLE pg_catalog.system({100 * share!r}) REPEATABLE ({self._seed})"

    def _share_for(self, rows: int) -> float:
        return min(1.0, max(self._share, rows / self.table_rows))

    def _run(self, sql: str) -> list[Row]:
        with caller_path(self._db):
            return self._db.rows(sql)

    def _count(self) -> int:
        return int(self._run(f"SELECT pg_catalog.count(*) AS seen FROM {self._source(self._share)}")[0]["seen"])

    def _draw(
        self, attributes: Sequence[Attribute], select: str, count: int, having: Sequence[Attribute] = ()
    ) -> list[Row]:
        """Up to `count` random rows, of those that have any attribute in `having`."""
        columns = ", ".join(f"t.{ident(attribute.name)}" for attribute in attributes)
        where = " OR ".join(f"t.{ident(attribute.name)} IS NOT NULL" for attribute in having) or "true"
        source = self._source(self._share_for(_ROWS_SOUGHT if having else 2 * count))
        place = "pg_catalog.hashtid(t.ctid)" if self._paged else "pg_catalog.row_number() OVER ()"
        order = f"pg_catalog.hashint8extended({place}, {self._seed})"
        return self._run(
            f"SELECT {select} FROM (SELECT {columns} FROM {source} WHERE {where} ORDER BY {order} LIMIT {count}) t"
        )

    def widths(self, attribute: Attribute) -> list[int]:
        """The widths of a column's values; -1 stands for an array of more than one dimension."""
        if attribute.declared_width:
            return [attribute.declared_width]
        width = attribute.width_of(f"t.{ident(attribute.name)}")
        rows = self._draw([attribute], f"{width} AS width", 1_000, [attribute])
        return sorted({row["width"] for row in rows} - {0})

    def training_sample(self, attributes: Sequence[Attribute], count: int) -> Sample:
        """A sample small enough for its matrix to be trained on in bounded memory."""
        width = sum(attribute.coordinates() for attribute in attributes if isinstance(attribute, Coded))
        return self.sample(attributes, min(count, _TRAINING_CELLS // width))

    def sample(self, attributes: Sequence[Attribute], count: int, *, labels: bool = True) -> Sample:
        """About `count` rows, fewer if they are very wide, and more that have the rare attributes.

        Without `labels`, only the custom attributes come as text.
        """
        packing = Packing(attributes)
        as_texts = [i for i, attribute in enumerate(attributes) if attribute.textual] if labels else packing.customs
        values = operands(attributes, "t")
        texts = f"{array(values[i].text for i in as_texts)}::pg_catalog.text[]"
        select = f"{packing.sql(values)} AS packed, {texts} AS texts"
        count = min(count, _BYTES // packing.dtype.itemsize)

        def ordered(rows: list[Row]) -> list[Row]:
            # By content, so that the same rows give the same model wherever they are stored.
            return sorted(rows, key=lambda row: (row["packed"], str(row["texts"])))

        def gather(rows: list[Row]) -> Sample:
            columns = {position: [row["texts"][i] for row in rows] for i, position in enumerate(as_texts)}
            return Sample(packing, packing.unpack(row["packed"] for row in rows), columns, len(rows), self.table_rows)

        rows = ordered(self._draw(attributes, select, count))
        rows = [rows[i] for i in np.random.default_rng(self._seed).permutation(len(rows))]
        sample = gather(rows)
        if len(rows) < count:
            return sample
        fair = len(rows)
        enough = min(_ENOUGH, count // 4)
        counts = np.array([sample.present(i).sum() for i in range(len(attributes))])
        seen = {row["packed"] for row in rows}
        while (rare := np.flatnonzero(counts < enough).tolist()) and len(rows) < fair + min(_MOST_EXTRA, count):
            drawn = self._draw(attributes, select, 2 * enough, [attributes[i] for i in rare])
            extra = ordered([row for row in drawn if row["packed"] not in seen])
            if not extra:
                break
            seen.update(row["packed"] for row in extra)
            rows += extra
            found = gather(extra)
            counts[rare] += [found.present(i).sum() for i in rare]
        return sample if len(rows) == fair else replace(gather(rows), fair_rows=fair)
