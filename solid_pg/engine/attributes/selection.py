"""Which columns become attributes, and why the others do not."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes import kinds
from solid_pg.engine.attributes.base import INTEGERS, TEXTS, TIMES, Attribute
from solid_pg.engine.attributes.sampling import Sample, Sampler
from solid_pg.engine.db.database import Database, caller_path, value
from solid_pg.engine.db.relation import Column, Relation
from solid_pg.errors import BAD_DATA, WRONG_TYPE, SolidError

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(pk|rowid|row_?(names?|number))$)|[a-z](Id|ID)$")
_MOST_CATEGORIES = 0.5

_FUNCTION = """
SELECT format('%I.%I', nspname, proname) AS name, provolatile = 'i' AS immutable,
       proparallel = 's' AS parallel
FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace, parse_ident($1) parts
WHERE proname = parts[cardinality(parts)] AND pronargs = 2 AND prokind = 'f' AND NOT proretset
  AND prorettype = ANY ('{int2,int4,int8,float4,float8,numeric}'::regtype[])
  AND CASE cardinality(parts) WHEN 1 THEN nspname = ANY ($3::text[]) AND nspname !~ '^pg_temp'
                              ELSE nspname = parts[1] END
  AND proargtypes[0] = proargtypes[1]
  AND (proargtypes[0] IN ($2::regtype, (SELECT atttypid FROM pg_attribute WHERE attrelid = $4::oid AND attname = $5))
       OR EXISTS (SELECT FROM pg_cast WHERE (castsource, casttarget, castcontext) = ($2::regtype, proargtypes[0], 'i')))
ORDER BY proargtypes[0] <> $2::regtype, array_position($3::text[], nspname::text)
LIMIT 1
"""


def with_metric(db: Database, relation: Relation, column: Column, metric: object) -> Attribute:
    suitable = list(kinds.metrics_for(column))
    if metric is None and suitable:
        return kinds.attribute(column, suitable[0])
    if metric in suitable:
        return kinds.attribute(column, str(metric))
    signature = f"({column.type_label}, {column.type_label})"
    hint = f"In metrics, give {''.join(f'{name}, ' for name in suitable)}an immutable function{signature} of your own."
    if isinstance(metric, str) and metric not in kinds.METRICS:
        with caller_path(db):
            schemas = value(db, "SELECT pg_catalog.current_schemas(true)::pg_catalog.text[]")
        for found in db.rows(_FUNCTION, metric, column.sql_type, schemas, str(relation.oid), column.name):
            if not found["immutable"]:
                raise SolidError(f"function {metric}{signature} is not immutable", hint)
            return kinds.attribute(column, found["name"], parallel=found["parallel"])
    subject = f'column "{column.name}" of {relation.label}, of type {column.type_label},'
    raise SolidError(f"{subject} has no metric" + ("" if metric is None else f' "{metric}"'), hint, WRONG_TYPE)


def _no_feature(column: Column) -> str | None:
    if column.role:
        return column.role
    if column.type_name == "uuid" or (column.type_name in INTEGERS + TEXTS and _IDENTIFIER.search(column.name)):
        return "identifier"
    if column.type_name in TIMES:
        return "timestamp"
    return None if kinds.metrics_for(column) else "no metric for its type"


def _listed(groups: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"{', '.join(names)} ({label})" for label, names in groups.items())


class Selection:
    """The attributes of one fit. A column that the user names, in any option, is never skipped on a guess."""

    def __init__(
        self,
        db: Database,
        relation: Relation,
        columns: Sequence[str] | None,
        metrics: Mapping[str, object],
        weights: Mapping[str, object],
    ) -> None:
        self._relation = relation
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)
        self._named = {relation.column(name).name for name in (*(columns or ()), *metrics, *weights)}
        if columns is not None:
            if not columns or len(set(columns)) < len(columns):
                raise SolidError("columns must name at least one column, and each once", "Or leave columns out.")
            for name in sorted(self._named - set(columns)):
                raise SolidError(f'"{name}" has a metric or a weight, but is not in columns', "Add it to columns.")
        self.attributes: list[Attribute] = []
        for column in relation.columns if columns is None else map(relation.column, columns):
            if column.name not in self._named and (reason := _no_feature(column)):
                self._skipped[reason].append(column.name)
                continue
            attribute = with_metric(db, relation, column, metrics.get(column.name))
            self.attributes.append(replace(attribute, weight=limits.weight(column.name, weights.get(column.name, 1))))
        self._constant: list[str] = []
        self._check()

    def _check(self) -> None:
        label, hint = self._relation.label, "Choose fewer with columns."
        limits.at_most(f"the number of attributes of {label}", len(self.attributes), limits.ATTRIBUTES, hint)
        width = sum(a.declared_width or a.width for a in self.attributes)
        limits.at_most(f"the number of dimensions of {label}", width, limits.DIMENSIONS, hint)
        if not self.attributes:
            raise SolidError(
                f"{label} has no usable column{self._reasons()}", "Name columns that have values in columns.", BAD_DATA
            )
        if not any(attribute.weight for attribute in self.attributes):
            raise SolidError("every weight is 0", limits.WEIGHT_HINT)

    def _keep(self, reasons: Sequence[str | None]) -> list[int]:
        for attribute, reason in zip(self.attributes, reasons, strict=True):
            if reason:
                self._skipped[reason].append(attribute.name)
        kept = [i for i, reason in enumerate(reasons) if not reason]
        self.attributes = [self.attributes[i] for i in kept]
        self._check()
        return kept

    def measure_widths(self, sampler: Sampler) -> None:
        reasons: list[str | None] = []
        for i, attribute in enumerate(self.attributes):
            widths = sampler.widths(attribute)
            even = len(widths) == 1 and widths[0] > 0
            if even:
                self.attributes[i] = replace(attribute, width=widths[0])
            elif widths and attribute.name in self._named:
                found = "nested arrays" if widths[0] < 0 else f"values of {widths[0]} and of {widths[-1]} dimensions"
                raise SolidError(
                    f'column "{attribute.name}" of {self._relation.label} has {found}',
                    "Give every value the same, single length.",
                    BAD_DATA,
                )
            reasons.append(None if even else "uneven length" if widths else "all NULL")
        self._keep(reasons)

    def screen(self, sample: Sample) -> list[int]:
        """Skip what the sample shows to be useless. Returns the positions in it of the attributes that stay."""
        return self._keep([self._useless(sample, i) for i in range(len(self.attributes))])

    def _useless(self, sample: Sample, position: int) -> str | None:
        attribute, present = self.attributes[position], sample.present(position)
        if not present.any():
            return "all NULL"
        if position in sample.packing.customs:
            return None
        values = sample.packing.values(sample.records, position)[present]
        if not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
            if attribute.name not in self._named:
                return "constant"
            self._constant.append(attribute.name)
        if attribute.column.type_name in TEXTS and attribute.name not in self._named:
            distinct = len(np.unique(values))
            if distinct > max(10, _MOST_CATEGORIES * len(values)) or distinct == len(values) > 3:
                return "free text"
        return None

    def _reasons(self) -> str:
        return f"; skipped {_listed(self._skipped)}" if self._skipped else ""

    def report(self) -> str:
        by_metric = defaultdict(list)
        for attribute in self.attributes:
            by_metric[attribute.metric].append(attribute.name)
        used = _listed(by_metric)
        constant = f"; kept as asked, though constant: {', '.join(self._constant)}" if self._constant else ""
        return f"{self._relation.label}: using {used}{self._reasons()}{constant}"
