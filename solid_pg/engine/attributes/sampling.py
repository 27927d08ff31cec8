"""Fair, repeatable samples that read a bounded part of a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Coded, Operand, Profile, op
from solid_pg.engine.attributes.category import Category
from solid_pg.engine.attributes.custom import as_caller
from solid_pg.engine.attributes.packing import Packing, Records, operands
from solid_pg.engine.db.database import Database, Row
from solid_pg.engine.db.quoting import array, ident, literal
from solid_pg.engine.db.relation import Relation
from solid_pg.methods.arrays import Floats, Mask
from solid_pg.methods.distance.cordis import mean_distance

# Rows of one page are alike in a sorted table, so a sample is thinned from many pages.
_PAGES = 1_500
_BYTES = 64_000_000  # of packed rows, which Python holds twice while it reads them
# An attribute in fewer sampled rows than this is rare. Seeking it among _ROWS_SOUGHT finds one in 0.1% of rows.
_ENOUGH = 100
_ROWS_SOUGHT = 150_000
_MOST_EXTRA = 600  # bounds how far the rows with rare attributes can tilt a sample
# Enough rows to show that a column is not constant, and how far its other values lie.
_FEW = 20
_TRAINING_CELLS = 25_000_000  # a matrix of 100 MB
_CHUNK_CELLS = 1_000_000  # 8 MB, so that no copy of a wide attribute is made

_MEMBERS = """
WITH RECURSIVE family(oid) AS (
    SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = family.oid
)
SELECT oid::bigint AS oid, oid::regclass::text AS name,
       has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
           AND NOT row_security_active(oid) AS readable
FROM family JOIN pg_class USING (oid) WHERE relkind <> 'p' ORDER BY oid
"""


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
            return np.array([text is not None for text in self.texts[position]], bool)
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
            present=float(self.present(position)[: self.fair_rows].mean()) if self.fair_rows else 0.0,
        )

    def scaled(self, position: int) -> Attribute:
        """As `measured`, for an attribute with coordinates and without a fit."""
        values = self.packing.values(self.records[self.present(position)], position)
        return self.measured(position, mean_distance(values, self.packing.coded[position].space_metric))

    def varies(self, position: int) -> bool:
        values = self.packing.values(self.records, position)
        return len(values) > 1 and bool((np.fmax.reduce(values) > np.fmin.reduce(values)).any())

    def profile(self, position: int, labels: int | None = None) -> Profile:
        """A label's profile holds its `labels` most frequent ones."""
        attribute, texts = self.packing.attributes[position], self.texts.get(position, ())
        if isinstance(attribute, Category):
            return attribute.label_profile(self.packing.cells(self.records, position)[:, 0], texts, labels)
        return attribute.profile(self._chunks(position), texts)

    def profiles(self, positions: Sequence[int], labels: int = limits.LABELS) -> list[Profile]:
        """As `profile`, without the rarest labels if the sample's matrix would be too large with them."""
        profiles = [self.profile(position, labels) for position in positions]
        width = sum(self.packing.coded[i].coordinates(p) for i, p in zip(positions, profiles, strict=True))
        surplus = width - min(limits.DIMENSIONS, _TRAINING_CELLS // max(1, len(self.records)))
        rarest = sorted((count, i) for i, p in enumerate(profiles) for count in p.get("counts", [])[1:])
        for _, i in rarest[: max(0, surplus)]:
            del profiles[i]["labels"][-1], profiles[i]["counts"][-1]
        return profiles


class Sampler:
    """Draws from one relation, with the caller's rights. Views and shards have no pages and are read through."""

    def __init__(self, db: Database, relation: Relation, seed: int) -> None:
        self._db = db
        self._relation = relation
        self._seed = seed
        self._paged = relation.kind in "rpm" and not relation.sharded
        self._members = db.rows(_MEMBERS, str(relation.oid)) if self._paged else []
        self._share = self._share_of(_PAGES)
        seen = self._count()
        while seen < _PAGES and self._share < 1:  # Mostly empty pages.
            self._share = min(1.0, self._share * 8)
            seen = self._count()
        self.table_rows = round(seen / self._share)
        self.empty = seen < 2
        """Whether there are no two rows to measure. Its samples then have no rows."""

    def _share_of(self, pages: int) -> float:
        """TABLESAMPLE takes the same page numbers from every partition, so each has to be sampled by itself."""
        direct = not self._relation.restricted and all(member["readable"] for member in self._members)
        sampled = self._paged and (len(self._members) == 1 or direct)
        return min(1.0, pages / max(1, self._relation.pages)) if sampled else 1.0

    def _source(self, share: float, columns: Iterable[str] = ()) -> str:
        """A share of the pages as `t`, which has at least these columns."""

        def pages(table: str, place: int) -> str:
            seed = self._seed + place * limits.SEED
            return f"{table} t TABLESAMPLE pg_catalog.system({100 * share!r}) REPEATABLE ({seed})"

        if share == 1:
            return f"{self._relation.sql} t"
        if len(self._members) == 1:
            return pages(self._relation.sql, 0)
        select = ", ".join(["t.ctid", "t.tableoid", *columns])
        parts = (f"SELECT {select} FROM ONLY {pages(member['name'], i)}" for i, member in enumerate(self._members))
        return f"({' UNION ALL '.join(parts)}) t"

    def _order(self) -> str:
        """A random number for each row. A ctid repeats in every partition."""
        place = "pg_catalog.hashtid(t.ctid)" if self._paged else "pg_catalog.row_number() OVER ()"
        seed = str(self._seed)
        if len(self._members) > 1:
            oids = f"{array(str(member['oid']) for member in self._members)}::bigint[]"
            seed = op(seed, "+", op(f"pg_catalog.width_bucket(t.tableoid::bigint, {oids})::bigint", "<<", "32"))
        return f"pg_catalog.hashint8extended({place}, {seed})"

    def _share_for(self, rows: int) -> float:
        return min(1.0, max(self._share, rows / max(1, self.table_rows)))

    def _run(self, sql: str) -> list[Row]:
        with as_caller(self._db):
            return self._db.rows(sql)

    def _count(self) -> int:
        return int(self._run(f"SELECT pg_catalog.count(*) AS seen FROM {self._source(self._share)}")[0]["seen"])

    def draw(self, attributes: Sequence[Attribute], select: str, count: int, having: Sequence[str] = ()) -> list[Row]:
        """Expressions on up to `count` random rows `t`, of those that meet any condition in `having`."""
        columns = [f"t.{ident(attribute.name)}" for attribute in attributes]
        source = self._source(self._share_for(_ROWS_SOUGHT if having else 2 * count), columns)
        rows = f"SELECT {', '.join(columns)} FROM {source} WHERE {' OR '.join(having) or 'true'}"
        return self._run(f"SELECT {select} FROM ({rows} ORDER BY {self._order()} LIMIT {count}) t")

    @property
    def exhaustive(self) -> bool:
        """Whether a rare value is sought among all rows."""
        return self._share_for(_ROWS_SOUGHT) == 1

    def widths(self, attribute: Attribute) -> list[int]:
        """The widths of a column's values; -1 stands for an array of more than one dimension."""
        if attribute.declared_width:
            return [attribute.declared_width]
        width = attribute.width_of(f"t.{ident(attribute.name)}")
        rows = self.draw([attribute], f"{width} AS width", 1_000, [f"t.{ident(attribute.name)} IS NOT NULL"])
        return sorted({row["width"] for row in rows} - {0})

    def training_sample(self, attributes: Sequence[Attribute], count: int) -> Sample:
        """A sample small enough for its matrix to be trained on in bounded memory."""
        width = sum(attribute.coordinates() for attribute in attributes if isinstance(attribute, Coded))
        return self.sample(attributes, min(count, _TRAINING_CELLS // width))

    def sample(self, attributes: Sequence[Attribute], count: int, *, labels: bool = True) -> Sample:
        """About `count` rows, fewer if they are very wide, and more that have rare attributes or rare values.

        Without `labels`, only what is measured as text comes as text.
        """
        packing = Packing(attributes)
        as_texts = [i for i, a in enumerate(attributes) if a.measured_as_text or (labels and a.textual)]
        values = operands(attributes, "t")
        texts = f"{array(attributes[i].sampled_text(values[i]) for i in as_texts)}::pg_catalog.text[]"
        select = f"{packing.sql(values)} AS packed, {texts} AS texts"
        count = min(count, _BYTES // packing.dtype.itemsize)

        def ordered(rows: list[Row]) -> list[Row]:
            # By content, so that the same rows give the same model wherever they are stored.
            return sorted(rows, key=lambda row: (row["packed"], str(row["texts"])))

        def gather(rows: list[Row]) -> Sample:
            columns = {position: [row["texts"][i] for row in rows] for i, position in enumerate(as_texts)}
            return Sample(packing, packing.unpack(row["packed"] for row in rows), columns, len(rows), self.table_rows)

        rows = [] if self.empty else ordered(self.draw(attributes, select, count))
        rows = [rows[i] for i in np.random.default_rng(self._seed).permutation(len(rows))]
        sample = gather(rows)
        if len(rows) < count:
            return sample
        fair = len(rows)
        enough = min(_ENOUGH, count // 4)
        counts = np.array([sample.present(i).sum() for i in range(len(attributes))])
        seen = {row["packed"] for row in rows}
        while (rare := np.flatnonzero(counts < enough).tolist()) and len(rows) < fair + min(_MOST_EXTRA, count):
            drawn = self.draw(attributes, select, 2 * enough, [f"{values[i].sql} IS NOT NULL" for i in rare])
            extra = ordered([row for row in drawn if row["packed"] not in seen])
            if not extra:
                break
            seen.update(row["packed"] for row in extra)
            rows += extra
            found = gather(extra)
            counts[rare] += [found.present(i).sum() for i in rare]
        sample = sample if len(rows) == fair else gather(rows)
        while unlike := [test for i in packing.coded if (test := _unlike(sample, i, values[i]))]:
            extra = ordered([row for row in self.draw(attributes, select, _FEW, unlike) if row["packed"] not in seen])
            if not extra or len(rows) > fair + 2 * _MOST_EXTRA:
                break
            seen.update(row["packed"] for row in extra)
            rows += extra
            sample = gather(rows)
        return replace(sample, fair_rows=fair)


def _unlike(sample: Sample, position: int, x: Operand) -> str | None:
    """If a number or a label has one value in the sample, SQL that tests for any other."""
    attribute, present = sample.packing.coded[position], sample.present(position)
    if attribute.geometry not in ("number", "label") or not present.any() or sample.varies(position):
        return None
    only = sample.packing.cells(sample.records, position)[present][0, 0].item()
    return op(attribute.mapped(x), "<>", literal(only))
