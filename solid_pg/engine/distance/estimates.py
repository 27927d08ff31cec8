"""The default method's terms as SQL: each attribute's distance, measured or estimated. See `Estimator.fill`."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance.arithmetic import BELOW, ONE, OVER, PLUS, ZERO, number, times, total
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.priors import curve
from solid_pg.methods.arrays import Floats

_NEXT_LINE = "\n" + " " * 16


class Terms:
    """With every sum written out, from what postgres_fdw can send to a shard. That excludes COALESCE and LEAST."""

    def __init__(
        self, model: Model, metrics: Sequence[str], shared: Sequence[str], numbers: dict[int, tuple[str, str]]
    ) -> None:
        """`metrics` are unscaled and finite, or NULL. `numbers` are both rows' values where there is a prior."""
        self._attributes = model.attributes
        self._estimator = model.estimator
        self._factors = np.nan_to_num(self._estimator.factors)
        self._metrics, self._shared, self._numbers = metrics, shared, numbers

    def measured_or(self, a: int, factor: float, otherwise: str) -> str:
        return f"CASE WHEN {self._shared[a]} THEN {self._scaled(a, factor)} ELSE {otherwise} END"

    def estimate(self, p: int, weight: float) -> str:
        if not self._factors[:, p].any():
            return self._prior(p, weight)
        typical = self._estimator.typical
        evidence, mass = self._sums(weight * typical[p] * self._factors[:, p] / typical, self._factors[:, p])
        return f"({self._prior(p, weight)}{_NEXT_LINE}{PLUS}{evidence}){_NEXT_LINE}{OVER}{mass}"

    def _scaled(self, a: int, factor: float) -> str:
        return times(self._metrics[a], factor / self._attributes[a].scale)

    def _sums(self, slopes: Floats, factors: Floats) -> tuple[str, str]:
        """Over the shared attributes: the sum of slope times distance, and 1 plus the sum of the factors."""
        compatible = np.flatnonzero(factors).tolist()
        masses = (f"CASE WHEN {self._shared[a]} THEN {literal(float(factors[a]))} ELSE {ZERO} END" for a in compatible)
        return total(self.measured_or(a, slopes[a], ZERO) for a in compatible), total([ONE, *masses])

    def _prior(self, p: int, weight: float) -> str:
        typical = self._attributes[p].typical
        usual = literal(float(weight * typical))
        if typical < 1:
            usual = f"CASE WHEN {' OR '.join(self._shared)} THEN {usual} ELSE {literal(float(weight))} END"
        return self._own_prior(p, weight, usual) if p in self._numbers else usual

    def _own_prior(self, p: int, weight: float, otherwise: str) -> str:
        attribute = self._attributes[p]
        cases = (
            f"WHEN {prior}{BELOW}{number(attribute.largest)} THEN {times(prior, weight / attribute.scale)}"
            for prior in (self._hyperbola(p, x) for x in self._numbers[p])
        )
        return f"CASE {' '.join(cases)} ELSE {otherwise} END"

    def _hyperbola(self, p: int, x: str) -> str:
        """The distance between two points is PostgreSQL's hypot, which neither overflows nor underflows."""
        centre, least = map(number, curve(self._attributes[p]) or ())
        return f"(pg_catalog.point({x}, 0) OPERATOR(pg_catalog.<->) '({centre},{least})')"


class CombinerTerms(Terms):
    """On the combiner's variables."""

    def __init__(self, model: Model, metrics: Sequence[str], numbers: dict[int, tuple[str, str]]) -> None:
        super().__init__(model, metrics, [f"{metric} IS NOT NULL" for metric in metrics], numbers)

    def measured_or(self, a: int, factor: float, otherwise: str) -> str:
        return f"COALESCE({self._scaled(a, factor)}, {otherwise})"

    def _own_prior(self, p: int, weight: float, otherwise: str) -> str:
        """LEAST turns NULL, NaN and infinity alike into the cap."""
        attribute, cap = self._attributes[p], number(self._attributes[p].largest)
        prior = self._hyperbola(p, f"COALESCE({', '.join(self._numbers[p])})")
        return f"COALESCE({times(f'NULLIF(LEAST({prior}, {cap}), {cap})', weight / attribute.scale)}, {otherwise})"

    def vectors(self) -> dict[str, str]:
        """Variables that the terms need: each one's name, and its cells."""
        return {}

    def distance(self, weights: Sequence[float]) -> str:
        """The weighted sum."""
        counted = [(p, weight) for p, weight in enumerate(weights) if weight]
        return total((self.measured_or(p, w, _NEXT_LINE + self.estimate(p, w)) for p, w in counted), " " * 12)


class PatternTerms(CombinerTerms):
    """For few attributes. Once it is known which are shared, the distance is linear in theirs and in the priors."""

    def distance(self, weights: Sequence[float]) -> str:
        return self._branch(np.array(weights), [])

    def _branch(self, weights: Floats, shared: list[bool]) -> str:
        count = len(self._metrics)
        if len(shared) < count:
            without, with_it = (self._branch(weights, [*shared, has]) for has in (False, True))
            indent = "\n" + "  " * (len(shared) + 6)
            return f"CASE WHEN {self._metrics[len(shared)]} IS NULL{indent}THEN {without}{indent}ELSE {with_it} END"
        # Its value with every distance and prior at 0, then with each at 1.
        probes = np.eye(count + 1)[:, 1:]
        own = np.isin(np.arange(count), list(self._numbers))
        filled = self._estimator.fill(np.where(shared, probes, np.nan), np.where(own, probes, np.nan))
        constant, *at_one = filled @ weights
        terms = [literal(float(constant))]
        for a, slope in enumerate(np.array(at_one) - constant):
            if slope > 0:
                usual = number(slope * (self._attributes[a].typical if any(shared) else 1))
                terms.append(self._scaled(a, slope) if shared[a] else self._own_prior(a, slope, usual))
        return total(terms)


class VectorTerms(CombinerTerms):
    """For many attributes, where two inner products cost less than an estimate's sums written out."""

    def vectors(self) -> dict[str, str]:
        return {
            "distances": array(self.measured_or(a, 1.0, "0") for a in range(len(self._metrics))),
            "shared": array(["1", *(f"({shared})::integer" for shared in self._shared)]),
        }

    def _sums(self, slopes: Floats, factors: Floats) -> tuple[str, str]:
        return self._product("distances", slopes), self._product("shared", np.r_[1, factors])

    def _product(self, vector: str, factors: Floats) -> str:
        schema = self._attributes[0].column.vector_schema
        return f"{schema}.inner_product({vector}, '[{','.join(f'{x:.9g}' for x in factors.astype(np.float32))}]')"
