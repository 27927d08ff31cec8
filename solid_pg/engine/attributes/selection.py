"""Which columns become attributes, with which metrics, and why the others do not."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes import guesses, kinds, placeholders
from solid_pg.engine.attributes.base import NUMBERS, TEXTS, Attribute, Coded
from solid_pg.engine.attributes.inspection import Look, look
from solid_pg.engine.attributes.options import with_metric, with_missing
from solid_pg.engine.attributes.sampling import Sample, Sampler
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.relation import Column, Relation
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods.arrays import Floats

_MOST_CATEGORIES = 0.5  # of the rows; with more distinct texts, a label has under two rows on average
# The metric that would suit a column skipped for this reason.
_REMEDIES = {"free text": "trigram", "uneven length": "jaccard"}


def _listed(groups: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"{', '.join(names)} ({label})" for label, names in groups.items())


class Selection:
    """The attributes of one fit. A column that the user names, in any option, is never skipped on a guess.

    Those in `fitted` keep their metrics and placeholders, if they were fitted on any rows.
    """

    def __init__(
        self,
        db: Database,
        relation: Relation,
        columns: Sequence[str] | None,
        metrics: Mapping[str, object],
        weights: Mapping[str, object],
        missing: Mapping[str, object] | None = None,
        fitted: Mapping[str, Attribute] | None = None,
    ) -> None:
        self._db, self._relation = db, relation
        self._missing, fitted = dict(missing or {}), fitted or {}
        self._settled = {name for name, attribute in fitted.items() if attribute.present}
        self._columns_given = columns is not None
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)
        self._constant: list[str] = []
        self._gaps: dict[str, list[str]] = {}
        self._exhaustive = True
        self._named = {relation.column(name).name for name in (*(columns or ()), *metrics, *weights, *self._missing)}
        if columns is not None:
            if not columns or len(set(columns)) < len(columns):
                raise SolidError("columns must name at least one column, and each once", "Or leave columns out.")
            for name in sorted(self._named - set(columns)):
                given = "missing values" if name in self._missing else "a metric or a weight"
                raise SolidError(f'"{name}" has {given}, but is not in columns', "Add it to columns.")
        self.attributes: list[Attribute] = []
        for column in relation.columns if columns is None else map(relation.column, columns):
            name = column.name
            if name not in self._named and (reason := guesses.no_feature(column)):
                self._skipped[reason].append(name)
                continue
            if name in fitted:
                attribute, self._missing[name] = fitted[name], fitted[name].missing
            else:
                attribute = self._attribute(column, metrics.get(name))
            self.attributes.append(replace(attribute, weight=limits.weight(name, weights.get(name, 1))))
        self._check()

    def _attribute(self, column: Column, metric: object, numbers: Floats | None = None) -> Attribute:
        chosen = guesses.metric(column, numbers) if metric is None else metric
        attribute = replace(with_metric(self._db, self._relation, column, chosen), guessed=metric is None)
        return with_missing(self._db, attribute, self._missing.get(column.name))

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
        """Learn what packing a row depends on: widths, placeholders, and the metrics that the values call for."""
        if sampler.empty and not self._columns_given:
            state = "has only one row" if sampler.table_rows else "is empty"
            raise SolidError(
                f"{self._relation.label} {state}", "Load at least two rows first, or give columns.", BAD_DATA
            )
        self._exhaustive = sampler.exhaustive
        self._keep([self._measure_width(sampler, i) for i in range(len(self.attributes))])
        looks = look(sampler, [a for a in self.attributes if a.name not in self._settled])
        self._keep(
            [self._inspect(i, looks[a.name]) if a.name in looks else None for i, a in enumerate(self.attributes)]
        )

    def _measure_width(self, sampler: Sampler, position: int) -> str | None:
        attribute = self.attributes[position]
        widths, subject = sampler.widths(attribute), f'column "{attribute.name}" of {self._relation.label}'
        if len(widths) == 1 and widths[0] > 0:
            self.attributes[position] = replace(attribute, width=widths[0])
            return None
        if widths and attribute.name in self._named:
            found = "nested arrays" if widths[0] < 0 else f"values of {widths[0]} and of {widths[-1]} dimensions"
            as_set = ", or use the metric jaccard" if "jaccard" in kinds.metrics_for(attribute.column) else ""
            raise SolidError(f"{subject} has {found}", f"Give every value the same, single length{as_set}.", BAD_DATA)
        if sampler.empty:
            raise SolidError(f"{subject} has no value to show its length", "Add a row, or use vector(n).", BAD_DATA)
        return "uneven length" if widths else "all NULL"

    def _inspect(self, position: int, seen: Look) -> str | None:
        """Returns why the attribute is skipped, if it is."""
        attribute = self.attributes[position]
        column, named = attribute.column, attribute.name in self._named
        if 2 * seen.invalid > seen.present:
            if not named:
                return f"not valid for {attribute.metric}"
            subject = f'most values of column "{column.name}" of {self._relation.label}'
            raise SolidError(f"{subject} are not valid for {attribute.metric}", attribute.expects, BAD_DATA)
        if seen.numbers is not None:
            if not named and guesses.numbers_rows(column, seen.numbers):
                return "row number"
            if isinstance(attribute, Coded):
                self.attributes[position] = attribute = self._adapted(attribute, seen.numbers)
        gaps = [placeholders.shown(attribute, x) for x in attribute.placeholders if seen.blank or x != ""]
        if seen.invalid:
            gaps.append(f"values that are not valid for {attribute.metric}: {seen.invalid} of {seen.present} sampled")
        if gaps:
            self._gaps[column.name] = gaps
        return None

    def _adapted(self, attribute: Attribute, numbers: Floats) -> Attribute:
        """A quantity with the placeholders among its values, and with the metric that the rest call for."""
        numbers = numbers[~np.isin(numbers, attribute.placeholders)]
        found = [] if attribute.missing == [] else placeholders.found(numbers, attribute.column.type_name)
        numbers = numbers[~np.isin(numbers, found)]
        if attribute.guessed:
            attribute = replace(self._attribute(attribute.column, None, numbers), weight=attribute.weight)
        both = attribute.placeholders + placeholders.parsed(self._db, attribute, found)
        return replace(attribute, placeholders=list(dict.fromkeys(both))).inspected(numbers)

    def screen(self, sample: Sample) -> list[int]:
        """Skip what the sample shows to be useless. Returns the positions in it of the attributes that stay."""
        rows = len(sample.records)
        return self._keep([self._useless(sample, i) if rows else None for i in range(len(self.attributes))])

    def _useless(self, sample: Sample, position: int) -> str | None:
        attribute, present = self.attributes[position], sample.present(position)
        type_name, named = attribute.column.type_name, attribute.name in self._named
        if not present.any():
            return "all NULL"
        if position in sample.packing.customs:
            return None
        # A flag may be too rare for even the search of a large table, and costs little to keep.
        if not sample.varies(position) and (self._exhaustive or type_name != "bool"):
            if not named:
                return "constant"
            self._constant.append(attribute.name)
        if attribute.metric == "category" and type_name in TEXTS + NUMBERS and not named:
            values = sample.packing.values(sample.records, position)[present]
            distinct = len(np.unique(values))
            if type_name in TEXTS and distinct > max(10, _MOST_CATEGORIES * len(values)):
                return "free text"
            if distinct == len(values) > 3:
                return "free text" if type_name in TEXTS else "identifier"
        return None

    def _reasons(self) -> str:
        remedies = {
            name: metric
            for reason, metric in _REMEDIES.items()
            for name in self._skipped.get(reason, ())
            if metric in kinds.metrics_for(self._relation.column(name))
        }
        remedy = f"; to use more, try metrics => '{json.dumps(remedies, ensure_ascii=False)}'" if remedies else ""
        return f"; skipped {_listed(self._skipped)}{remedy}" if self._skipped else ""

    def report(self) -> str:
        by_metric = defaultdict(list)
        for attribute in self.attributes:
            by_metric[attribute.metric].append(attribute.name)
        gaps = [f"{a.name} ({', '.join(self._gaps[a.name])})" for a in self.attributes if a.name in self._gaps]
        missing = f"; counted as missing in {', '.join(gaps)}" if gaps else ""
        constant = f"; kept as asked, though constant: {', '.join(self._constant)}" if self._constant else ""
        return f"{self._relation.label}: using {_listed(by_metric)}{missing}{self._reasons()}{constant}"
