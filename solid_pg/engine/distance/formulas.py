"""The two methods' formulas as SQL: one term per attribute, which the distance weights and adds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance.model import Model
from solid_pg.methods.arrays import Floats

# PL/pgSQL resolves operators in its caller's search_path, and setting that would cost more than the formula.
PLUS, TIMES, OVER, BELOW = (f" OPERATOR(pg_catalog.{symbol}) " for symbol in "+*/<")
ZERO, ONE = literal(0.0), literal(1.0)

# Up to this many attributes, every pattern of gaps gets a formula of its own. With more, two inner products cost
# less than an estimate's sums written out.
_MOST_WRITTEN_OUT = 8


def total(terms: Iterable[str], separator: str = PLUS) -> str:
    return f"({separator.join(f'({term})' for term in terms) or ZERO})"


def times(term: str, factor: float) -> str:
    return f"{term}{TIMES}{literal(float(factor))}"


@dataclass(frozen=True)
class Formula:
    model: Model
    metrics: Sequence[str]
    """Each attribute's unscaled distance, NULL where it is not shared."""
    has: tuple[Sequence[str], Sequence[str]]
    """Whether each of the two rows has each attribute."""
    vector_schema: str | None = None
    """Where pgvector is; None to use only what postgres_fdw sends to a shard, which COALESCE is not."""

    @cached_property
    def _factors(self) -> list[list[tuple[int, float]]]:
        """For each p, the compatible attributes and their factors."""
        return [[(int(a), float(f[a])) for a in np.flatnonzero(~np.isnan(f))] for f in self.model.factors.T]

    @property
    def _by_vectors(self) -> bool:
        return bool(self.vector_schema) and len(self.metrics) > _MOST_WRITTEN_OUT and not self.model.paper

    def _if_shared(self, a: int, then: str, otherwise: str) -> str:
        if self.vector_schema:
            return f"CASE WHEN {self.metrics[a]} IS NULL THEN {otherwise} ELSE {then} END"
        return f"CASE WHEN {self.has[0][a]} AND {self.has[1][a]} THEN {then} ELSE {otherwise} END"

    def _scaled(self, a: int, factor: float, otherwise: str) -> str:
        scaled = times(self.metrics[a], factor / self.model.attributes[a].scale)
        return f"COALESCE({scaled}, {otherwise})" if self.vector_schema else self._if_shared(a, scaled, otherwise)

    def assignments(self) -> dict[str, str]:
        """Vectors that the terms need, by name."""
        if not self._by_vectors:
            return {}
        everything = range(len(self.metrics))
        return {
            "distances": array([ONE, *(self._scaled(a, 1.0, ZERO) for a in everything)]),
            "shared": array(["1", *(f"({metric} IS NOT NULL)::integer" for metric in self.metrics)]),
        }

    def terms(self, weights: Sequence[float] | None = None) -> list[str]:
        """Each attribute's distance, measured or estimated, times its weight. Some attribute must be shared."""
        term = self._paper_term if self.model.paper else self._default_term
        return [term(p, 1.0 if weights is None else weights[p]) for p in range(len(self.metrics))]

    def distance(self, weights: Sequence[float]) -> str:
        """The weighted sum of the terms."""
        if self.vector_schema and not self._by_vectors and not self.model.paper:
            return self._by_pattern(np.array(weights), [])
        return total(self.terms(weights), f"\n       {PLUS}")

    def _by_pattern(self, weights: Floats, shared: list[bool]) -> str:
        """Once it is known which attributes are shared, the distance is linear in theirs."""
        if len(shared) < len(self.metrics):
            without, with_it = (self._by_pattern(weights, [*shared, has]) for has in (False, True))
            indent = "\n" + "  " * (len(shared) + 4)
            return f"CASE WHEN {self.metrics[len(shared)]} IS NULL{indent}THEN {without}{indent}ELSE {with_it} END"
        # Its value with every distance at 0, then with each at 1.
        probes = np.where(shared, np.eye(len(shared) + 1)[:, 1:], np.nan)
        constant, *at_one = self.model.estimator.fill(probes) @ weights
        slopes = (np.array(at_one) - constant) / [attribute.scale for attribute in self.model.attributes]
        terms = [times(metric, slope) for metric, slope in zip(self.metrics, slopes, strict=True) if slope > 0]
        return total([literal(float(constant)), *terms])

    def _default_term(self, p: int, weight: float) -> str:
        factors, typical = self._factors[p], self.model.estimator.typical
        prior = weight * float(typical[p])
        if not factors or not weight:
            return self._scaled(p, weight, literal(prior))
        if self._by_vectors:
            row = np.nan_to_num(self.model.factors[:, p])
            # Weighted in double precision, so that an estimate without evidence is exact.
            evidence, mass = times(self._product("distances", row / typical), prior), self._product("shared", row)
        else:
            evidence = total([literal(prior), *(self._scaled(a, prior * f / typical[a], ZERO) for a, f in factors)])
            mass = total([ONE, *(self._if_shared(a, literal(f), ZERO) for a, f in factors)])
        return self._scaled(p, weight, f"{evidence}{OVER}{mass}")

    def _product(self, vector: str, factors: Floats) -> str:
        """1, plus the inner product with one of the `assignments`."""
        return f"{self.vector_schema}.inner_product({vector}, '[1,{','.join(f'{x:.9g}' for x in factors)}]')"

    def _paper_term(self, a: int, weight: float) -> str:
        """Equation 1, with each row's factor consolidated by Algorithm 2."""
        compatible = [(p, f) for p, factors in enumerate(self._factors) for b, f in factors if b == a]
        term = self._scaled(a, weight, ZERO)
        if not compatible:
            return term
        t, q = (
            f"CASE WHEN {' AND '.join(has[p] for p, _ in compatible)} THEN {ONE} "
            f"ELSE {total(f'CASE WHEN {has[p]} THEN {ZERO} ELSE {literal(f)} END' for p, f in compatible)} END"
            for has in self.has
        )
        return f"({t}{TIMES}{q}){TIMES}{term}"
