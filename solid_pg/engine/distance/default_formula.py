"""The default method as SQL: the weighted mean of the attributes' distances, with the missing ones estimated."""

from collections.abc import Sequence
from typing import ClassVar

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import FLOOR, NAN
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.db.quoting import array
from solid_pg.engine.distance.arithmetic import (
    ABOVE,
    BELOW,
    FLOAT,
    TIMES,
    below,
    capped,
    flushed,
    number,
    times,
    total,
    unless_zero,
)
from solid_pg.engine.distance.estimates import CombinerTerms, PatternTerms, Terms, VectorTerms
from solid_pg.engine.distance.formula import Pair
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.priors import prior_sql

# A function takes 100 arguments. More go in an array.
_MOST_ARGUMENTS = 98
# Up to this many attributes, every pattern of gaps gets a formula of its own: 256 short ones.
_MOST_PATTERNED = 8
_EQUAL = number(2 * FLOOR)


class DefaultFormula:
    """The combiner takes each attribute's distance, as `d3`, and each number's prior, as `prior3`."""

    normalised: ClassVar[bool] = True
    unshared: ClassVar[str] = "estimated"

    def __init__(self, model: Model) -> None:
        self._model = model
        self._attributes = model.attributes
        whole = sum(attribute.weight for attribute in model.attributes)
        self.weights = [attribute.weight / whole for attribute in model.attributes]
        self._numbers = {i: a for i, a in enumerate(model.attributes) if isinstance(a, Scalar) and a.quantiles}
        self._metrics = [f"d{i}" for i in range(len(model.attributes))]
        self._priors = {i: f"prior{i}" for i in self._numbers}
        self._inputs = [*self._metrics, *self._priors.values()]
        self._as_array = len(self._inputs) > _MOST_ARGUMENTS
        inputs = {"inputs": f"{FLOAT}[]"} if self._as_array else dict.fromkeys(self._inputs, FLOAT)
        self.parameters = {"same_gaps": "boolean"} | inputs

    def arguments(self, pair: Pair) -> list[str]:
        pair = pair.narrowed()
        inputs = [*pair.metrics, *(prior_sql(a, pair.t[i], pair.q[i]) for i, a in self._numbers.items())]
        if self._as_array:
            # Subscripts are slow in an array that holds a NULL.
            inputs = [array(f"COALESCE({sql}, {NAN})" for sql in inputs)]
        return [self._same_gaps(pair), *inputs]

    def combiner(self) -> str:
        """Few statements, since each costs PL/pgSQL as much as twenty operators."""
        metrics, schema = self._metrics, self._attributes[0].column.vector_schema
        terms = (PatternTerms if len(metrics) <= _MOST_PATTERNED else VectorTerms)(self._model, metrics, self._priors)
        declarations = [f"{name} {schema}.vector" for name in terms.vectors()]
        if self._as_array:
            # NULLIF would look for its operator in the caller's search_path.
            cells = {name: f"inputs[{i + 1}]" for i, name in enumerate(self._inputs)}
            declarations += [f"{name} {FLOAT} := CASE WHEN {x}{BELOW}'NaN' THEN {x} END" for name, x in cells.items()]
        smallest_cap = number(min(attribute.largest for attribute in self._attributes))
        farthest = f"GREATEST({', '.join(metrics)})"
        lines = [
            *(["DECLARE", *(f"    {line};" for line in declarations)] if declarations else []),
            "BEGIN",
            "    -- A huge distance is capped, and one that is not finite is missing.",
            f"    IF {farthest}{ABOVE}{smallest_cap} THEN",
            *(f"        {d} := {capped(a, d)};" for a, d in zip(self._attributes, metrics, strict=True)),
            "    END IF;",
            *(f"    {name} := {cells};" for name, cells in terms.vectors().items()),
            "    RETURN CASE",
            "        -- Identical rows.",
            f"        WHEN same_gaps AND {farthest}{BELOW}{_EQUAL} THEN 0",
            "        -- The fitted weights. A term is a distance, or else (prior + evidence) / (1 + shared factors).",
            f"        WHEN w IS NULL THEN {flushed(terms.distance(self.weights))}",
            "        -- The query's weights.",
            f"        ELSE {flushed(self._reweighted(terms))}",
            "    END;",
            "END",
        ]
        return "\n".join(lines)

    def _reweighted(self, terms: CombinerTerms) -> str:
        lines = []
        for p, (attribute, d) in enumerate(zip(self._attributes, self._metrics, strict=True)):
            weight = f"w[{p + 1}]"
            measured, estimate = times(d, 1 / attribute.scale), terms.estimate(p, 1.0)
            lines.append(
                f"CASE WHEN {d} IS NOT NULL THEN {measured}{TIMES}{weight}\n{' ' * 14}"
                f"WHEN {weight}{ABOVE}0 THEN {estimate}{TIMES}{weight} ELSE 0 END"
            )
        return total(lines, " " * 12)

    def shortcut(self, pair: Pair, w: str) -> str:
        """Where both rows have every attribute that counts, the weighted sum of just those.

        Its constants add up to less than 1, so it cannot overflow. A sum that is NaN or huge is left to the combiner.
        """
        unit = 2 / min(attribute.scale for attribute in self._attributes)
        slopes = [1 / attribute.scale / unit for attribute in self._attributes]
        present = [f"{t.sql} IS NOT NULL AND {q.sql} IS NOT NULL" for t, q in zip(pair.t, pair.q, strict=True)]
        metrics = pair.metrics

        def guarded(complete: list[str], terms: list[str], lightest: float) -> str:
            distance = flushed(times(below(total(terms), limits.LARGEST_DISTANCE * lightest / unit), unit))
            return f"CASE WHEN {' AND '.join(complete)} THEN {distance} END"

        counted = [i for i, weight in enumerate(self.weights) if weight]
        fitted = guarded(
            [present[i] for i in counted],
            [times(metrics[i], self.weights[i] * slopes[i]) for i in counted],
            min(self.weights[i] for i in counted),
        )
        weights = [f"{w}[{i + 1}]" for i in range(len(metrics))]
        given = guarded(
            [f"({weight} = 0 OR {both})" for weight, both in zip(weights, present, strict=True)],
            [unless_zero(x, f"{metrics[i]} * ({times(x, slopes[i])})") for i, x in enumerate(weights)],
            limits.WEIGHTS[0] / limits.WEIGHTS[1] / len(weights),
        )
        return f"CASE WHEN {w} IS NULL THEN {fitted} ELSE {given} END"

    def written_out(self, pair: Pair, weights: Sequence[str]) -> str:
        pair = pair.narrowed()
        metrics = [capped(a, metric) for a, metric in zip(self._attributes, pair.metrics, strict=True)]
        shared = [f"{t} AND {q}" for t, q in zip(pair.has(pair.t), pair.has(pair.q), strict=True)]
        priors = {i: prior_sql(a, pair.t[i], pair.q[i], for_shards=True) for i, a in self._numbers.items()}
        terms = Terms(self._model, metrics, shared, priors)
        distance = total(
            unless_zero(weight, f"{weight} * {terms.measured_or(p, 1.0, terms.estimate(p, 1.0))}")
            for p, weight in enumerate(weights)
        )
        agree = " AND ".join(f"({metric} IS NULL OR {metric} < {_EQUAL})" for metric in metrics)
        identical = f"{self._same_gaps(pair)} AND {agree} AND ({' OR '.join(shared)})"
        return f"CASE WHEN {identical} THEN 0 ELSE {flushed(distance)} END"

    def _same_gaps(self, pair: Pair) -> str:
        """Whether the rows lack the same attributes; may be false too if they differ in a value.

        It stops at the first difference, and tests for NULL before anything that would fetch a vector.
        """
        metrics, t_has, q_has = pair.metrics, pair.has(pair.t), pair.has(pair.q)
        cheap, costly = [], []
        for i, attribute in enumerate(self._attributes):
            if attribute.can_be_nan:
                costly.append(f"CASE WHEN {metrics[i]} < {_EQUAL} THEN true ELSE NOT ({t_has[i]} OR {q_has[i]}) END")
            else:
                cheap.append(f"{t_has[i]} = {q_has[i]}")
        return " AND ".join(cheap + costly)
