"""The SOLID paper's distance as SQL: Equation 1, with each row's factors consolidated by Algorithm 2."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance.arithmetic import FLOAT, ONE, TIMES, ZERO, capped, flushed, times, total, unless_zero
from solid_pg.engine.distance.formula import Pair
from solid_pg.engine.distance.model import Model


class PaperFormula:
    normalised: ClassVar[bool] = False
    unshared: ClassVar[str] = "dropped"

    def __init__(self, model: Model) -> None:
        self._model = model
        self.weights = [attribute.weight for attribute in model.attributes]
        self.parameters = {"t_has": "boolean[]", "q_has": "boolean[]", "metrics": f"{FLOAT}[]"}

    def combiner(self) -> str:
        t_has, q_has, metrics = ([f"{name}[{i + 1}]" for i in range(len(self.weights))] for name in self.parameters)
        weights = [f"COALESCE(w[{i + 1}], {literal(weight)})" for i, weight in enumerate(self.weights)]
        return f"BEGIN\n    RETURN {self._distance(t_has, q_has, metrics, weights)};\nEND"

    def arguments(self, pair: Pair) -> list[str]:
        return [array(values) for values in self._inputs(pair)]

    def shortcut(self, pair: Pair, w: str) -> None:
        return None

    def written_out(self, pair: Pair, weights: Sequence[str]) -> str:
        return self._distance(*self._inputs(pair), weights)

    @staticmethod
    def _inputs(pair: Pair) -> tuple[list[str], list[str], list[str]]:
        """An attribute that the query does not name is no gap in either row, so it lowers no factor."""
        t_has, q_has = pair.has(pair.t), pair.has(pair.q)
        for i, named in enumerate(pair.named):
            t_has[i], q_has[i] = (f"(NOT {named} OR {has[i]})" for has in (t_has, q_has))
        return t_has, q_has, pair.metrics

    def _distance(
        self, t_has: Sequence[str], q_has: Sequence[str], metrics: Sequence[str], weights: Sequence[str]
    ) -> str:
        terms = []
        for a, attribute in enumerate(self._model.attributes):
            metric = capped(attribute, metrics[a])
            factors = [weights[a], self._consolidated(a, t_has), self._consolidated(a, q_has)]
            product = TIMES.join([*factors, times(metric, 1 / attribute.scale)])
            terms.append(unless_zero(weights[a], f"CASE WHEN {metric} IS NULL THEN {ZERO} ELSE {product} END"))
        return flushed(total(terms, " " * 8))

    def _consolidated(self, a: int, has: Sequence[str]) -> str:
        """The sum of `a`'s factors for what the row lacks; 1 if it lacks nothing that `a` is compatible with."""
        factors = self._model.factors[a]
        compatible = np.flatnonzero(~np.isnan(factors)).tolist()
        if not compatible:
            return ONE
        lacked = total(f"CASE WHEN {has[p]} THEN {ZERO} ELSE {literal(float(factors[p]))} END" for p in compatible)
        return f"CASE WHEN {' AND '.join(has[p] for p in compatible)} THEN {ONE} ELSE {lacked} END"
