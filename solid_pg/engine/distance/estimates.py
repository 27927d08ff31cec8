"""The default method's terms as SQL: each attribute's distance, measured or estimated. See `Estimator.fill`."""

from collections.abc import Mapping, Sequence

import numpy as np

from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance.arithmetic import ONE, OVER, PLUS, ZERO, number, times, total
from solid_pg.engine.distance.model import Model
from solid_pg.methods.arrays import Floats

_NEXT_LINE = "\n" + " " * 16
# With a scale in this range, single precision holds an attribute's unscaled distances, up to the cap of 1e30 scales.
_ORDINARY_SCALES = (1e-6, 1e6)


class Terms:
    """With every sum written out, from what postgres_fdw can send to a shard, which excludes COALESCE."""

    def __init__(self, model: Model, metrics: Sequence[str], shared: Sequence[str], priors: Mapping[int, str]) -> None:
        """`metrics`, and the `priors` of the attributes that have one, are unscaled and finite, or NULL."""
        self._attributes = model.attributes
        self._estimator = model.estimator
        self._factors = np.nan_to_num(self._estimator.factors)
        self._metrics, self._shared, self._priors = metrics, shared, priors

    def measured_or(self, a: int, factor: float, otherwise: str) -> str:
        return f"CASE WHEN {self._shared[a]} THEN {self._scaled(a, factor)} ELSE {otherwise} END"

    def estimate(self, p: int, weight: float) -> str:
        typical, factors = self._estimator.typical, self._factors[:, p]
        usual = literal(float(weight * typical[p]))
        if typical[p] < 1:
            usual = f"CASE WHEN {self._any_shared} THEN {usual} ELSE {literal(float(weight))} END"
        prior = self._prior_or(p, weight, usual) if p in self._priors else usual
        if not factors.any():
            return prior
        evidence, mass = self._sums(weight * typical[p] * factors / typical, factors)
        return f"({prior}{_NEXT_LINE}{PLUS}{evidence}){_NEXT_LINE}{OVER}{mass}"

    @property
    def _any_shared(self) -> str:
        return " OR ".join(self._shared)

    def _scaled(self, a: int, factor: float) -> str:
        return times(self._metrics[a], factor / self._attributes[a].scale)

    def _sums(self, slopes: Floats, factors: Floats) -> tuple[str, str]:
        """Over the shared attributes: the sum of slope times distance, and 1 plus the sum of the factors."""
        compatible = np.flatnonzero(factors).tolist()
        masses = (f"CASE WHEN {self._shared[a]} THEN {literal(float(factors[a]))} ELSE {ZERO} END" for a in compatible)
        return total(self.measured_or(a, slopes[a], ZERO) for a in compatible), total([ONE, *masses])

    def _prior_or(self, p: int, factor: float, otherwise: str) -> str:
        scaled = times(self._priors[p], factor / self._attributes[p].scale)
        return f"CASE WHEN {self._priors[p]} IS NULL THEN {otherwise} ELSE {scaled} END"


class CombinerTerms(Terms):
    """On the combiner's variables."""

    def __init__(self, model: Model, metrics: Sequence[str], priors: Mapping[int, str]) -> None:
        super().__init__(model, metrics, [f"{metric} IS NOT NULL" for metric in metrics], priors)

    def measured_or(self, a: int, factor: float, otherwise: str) -> str:
        return f"COALESCE({self._scaled(a, factor)}, {otherwise})"

    @property
    def _any_shared(self) -> str:
        return f"COALESCE({', '.join(self._metrics)}) IS NOT NULL"

    def _prior_or(self, p: int, factor: float, otherwise: str) -> str:
        return f"COALESCE({times(self._priors[p], factor / self._attributes[p].scale)}, {otherwise})"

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
            with_it, without = (self._branch(weights, [*shared, has]) for has in (True, False))
            indent = "\n" + "  " * (len(shared) + 6)
            return f"CASE WHEN {self._shared[len(shared)]}{indent}THEN {with_it}{indent}ELSE {without} END"
        # Its value with every distance and prior at 0, then with each at 1.
        probes = np.eye(count + 1)[:, 1:]
        priors = np.where([a in self._priors for a in range(count)], probes, np.nan)
        constant, *at_one = self._estimator.fill(np.where(shared, probes, np.nan), priors) @ weights
        terms = [literal(float(constant))] if constant else []
        for a, slope in enumerate(np.array(at_one) - constant):
            if slope > 0:
                usual = number(slope * (self._attributes[a].typical if any(shared) else 1))
                terms.append(self._scaled(a, slope) if shared[a] else self._prior_or(a, slope, usual))
        return total(terms)


class VectorTerms(CombinerTerms):
    """For many attributes, where two inner products cost less than an estimate's sums written out."""

    @property
    def _units(self) -> Floats:
        """One scale of each attribute, as `distances` holds it. A cell that needs no scaling saves a product."""
        low, high = _ORDINARY_SCALES
        return np.array([attribute.scale if low < attribute.scale < high else 1.0 for attribute in self._attributes])

    def vectors(self) -> dict[str, str]:
        return {
            "distances": array(self.measured_or(a, unit, "0") for a, unit in enumerate(self._units)),
            "shared": array(["1", *(f"({shared})::integer" for shared in self._shared)]),
        }

    def _sums(self, slopes: Floats, factors: Floats) -> tuple[str, str]:
        return self._product("distances", slopes / self._units), self._product("shared", np.r_[1, factors])

    def _product(self, vector: str, factors: Floats) -> str:
        schema = self._attributes[0].column.vector_schema
        return f"{schema}.inner_product({vector}, '[{','.join(f'{x:.9g}' for x in factors.astype(np.float32))}]')"
