"""The default method as SQL: the weighted mean of the attributes' distances, with the missing ones estimated."""

from collections.abc import Sequence
from typing import ClassVar

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import FLOOR, INTEGERS, NAN, Coded
from solid_pg.engine.db.quoting import array
from solid_pg.engine.distance.arithmetic import (
    ABOVE,
    BELOW,
    EQUALS,
    FLOAT,
    MINUS,
    PLUS,
    TIMES,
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

# A function takes 100 arguments. More go in an array.
_MOST_ARGUMENTS = 98
# Up to this many attributes, every pattern of gaps gets a formula of its own: 256 short ones. Priors make them long.
_MOST_PATTERNED, _MOST_PATTERNED_WITH_PRIORS = 8, 4
_EQUAL = number(2 * FLOOR)


class DefaultFormula:
    """The combiner takes the distance `d3` of attribute 3, or both values `t3` and `q3` of a number with a prior."""

    normalised: ClassVar[bool] = True
    unshared: ClassVar[str] = "estimated"

    def __init__(self, model: Model) -> None:
        self._model = model
        self._attributes = model.attributes
        whole = sum(attribute.weight for attribute in model.attributes)
        self.weights = [attribute.weight / whole for attribute in model.attributes]
        self._numbers = {i: a for i, a in enumerate(model.attributes) if a.quantiles and isinstance(a, Coded)}
        self._metrics = [f"d{i}" for i in range(len(model.attributes))]
        self._values = {i: (f"t{i}", f"q{i}") for i in self._numbers}
        self._inputs = [name for i, metric in enumerate(self._metrics) for name in self._values.get(i, [metric])]
        self._as_array = len(self._inputs) > _MOST_ARGUMENTS
        inputs = {"inputs": f"{FLOAT}[]"} if self._as_array else dict.fromkeys(self._inputs, FLOAT)
        self.parameters = {"same_gaps": "boolean"} | inputs

    def arguments(self, pair: Pair) -> list[str]:
        pair = pair.narrowed()
        numbers = self._mapped(pair)
        inputs = [sql for i, metric in enumerate(pair.metrics) for sql in numbers.get(i, [metric])]
        if self._as_array:
            # Subscripts are slow in an array that holds a NULL.
            inputs = [array(f"COALESCE({sql}, {NAN})" for sql in inputs)]
        return [self._same_gaps(pair, [i for i in range(len(self._attributes)) if i not in numbers]), *inputs]

    def combiner(self) -> str:
        few = len(self._metrics) <= (_MOST_PATTERNED_WITH_PRIORS if self._numbers else _MOST_PATTERNED)
        terms = (PatternTerms if few else VectorTerms)(self._model, self._metrics, self._values)
        farthest = f"GREATEST({', '.join(self._metrics)})"
        smallest_cap = number(min(attribute.largest for attribute in self._attributes))
        both_or_neither = (f"NOT pg_catalog.num_nulls({t}, {q}){EQUALS}1" for t, q in self._values.values())
        identical = "\n           AND ".join([f"{farthest}{BELOW}{_EQUAL} AND same_gaps", *both_or_neither])
        lines = [
            "DECLARE",
            *(f"    {declaration};" for declaration in self._declarations(terms)),
            f"    farthest {FLOAT} := {farthest};",
            "BEGIN",
            f"    IF farthest{BELOW}{_EQUAL} OR farthest{ABOVE}{smallest_cap} THEN",
            "        -- What is not finite is missing, huge distances are capped, and identical rows are at 0.",
            *(f"        {statement};" for statement in self._cleaning()),
            f"        IF {identical} THEN",
            "            RETURN 0;",
            "        END IF;",
            "    END IF;",
            *(f"    {name} := {cells};" for name, cells in terms.vectors().items()),
            "    -- Each term is an attribute's distance, or else its estimate: (prior + evidence) / (1 + factors).",
            "    IF w IS NULL THEN",
            f"        RETURN {flushed(terms.distance(self.weights))};",
            "    END IF;",
            f"    RETURN {flushed(self._reweighted(terms))};",
            "END",
        ]
        return "\n".join(lines)

    def _declarations(self, terms: CombinerTerms) -> list[str]:
        lines = [f"{name} {self._attributes[0].column.vector_schema}.vector" for name in terms.vectors()]
        if self._as_array:
            lines += [f"{name} {FLOAT} := NULLIF(inputs[{i + 1}], 'NaN')" for i, name in enumerate(self._inputs)]
        for i, (t, q) in self._values.items():
            coarse = self._attributes[i].column.type_name in (*INTEGERS, "float4")
            floor = "" if coarse else f"{PLUS}{number(FLOOR)}"
            lines.append(f"{self._metrics[i]} {FLOAT} := pg_catalog.abs({t}{MINUS}{q}){floor}")
        return lines

    def _cleaning(self) -> list[str]:
        values = (x for i, both in self._values.items() if self._attributes[i].can_be_nan for x in both)
        return [
            *(f"{x} := CASE WHEN pg_catalog.abs({x}){BELOW}'Infinity' THEN {x} END" for x in values),
            *(f"{d} := {capped(a, d)}" for a, d in zip(self._attributes, self._metrics, strict=True)),
        ]

    def _reweighted(self, terms: CombinerTerms) -> str:
        lines = []
        for p in range(len(self._metrics)):
            weight = f"w[{p + 1}]"
            estimate = unless_zero(weight, terms.estimate(p, 1.0))
            lines.append(f"{weight}{TIMES}{terms.measured_or(p, 1.0, estimate)}")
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
            huge = number(limits.LARGEST_DISTANCE * lightest / unit)
            distance = flushed(times(f"NULLIF(LEAST({total(terms)}, {huge}), {huge})", unit))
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
        terms = Terms(self._model, metrics, shared, self._mapped(pair))
        distance = total(
            unless_zero(weight, f"{weight} * {terms.measured_or(p, 1.0, terms.estimate(p, 1.0))}")
            for p, weight in enumerate(weights)
        )
        agree = " AND ".join(f"({metric} IS NULL OR {metric} < {_EQUAL})" for metric in metrics)
        identical = f"{self._same_gaps(pair, range(len(metrics)))} AND {agree} AND ({' OR '.join(shared)})"
        return f"CASE WHEN {identical} THEN 0 ELSE {flushed(distance)} END"

    def _mapped(self, pair: Pair) -> dict[int, tuple[str, str]]:
        return {i: (a.mapped(pair.t[i]), a.mapped(pair.q[i])) for i, a in self._numbers.items()}

    def _same_gaps(self, pair: Pair, positions: Sequence[int]) -> str:
        """Whether the rows lack the same of these attributes; may be false too if they differ in a value.

        It stops at the first difference, and tests for NULL before anything that would fetch a vector.
        """
        metrics, t_has, q_has = pair.metrics, pair.has(pair.t), pair.has(pair.q)
        cheap, costly = [], []
        for i in positions:
            if self._attributes[i].can_be_nan:
                costly.append(f"CASE WHEN {metrics[i]} < {_EQUAL} THEN true ELSE NOT ({t_has[i]} OR {q_has[i]}) END")
            else:
                cheap.append(f"{t_has[i]} = {q_has[i]}")
        return " AND ".join(cheap + costly) or "true"
