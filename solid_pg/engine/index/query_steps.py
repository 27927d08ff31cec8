"""The search function's steps from its arguments to the variables that the ranking's statements read."""

from collections.abc import Iterable

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.db.quoting import array, literal, text_array
from solid_pg.engine.distance.arithmetic import FLOAT
from solid_pg.engine.index.code_sql import probe
from solid_pg.engine.index.design import Design
from solid_pg.engine.index.vectors import Vectors
from solid_pg.methods.index.sketch import learnt, signs


def _floats(values: Iterable[float]) -> str:
    return f"'{{{','.join(map(repr, values))}}}'::{FLOAT}[]"


def _range_check(name: str, least: int) -> str:
    hint = f"HINT = 'Choose a value from {least} to {limits.NEIGHBOURS}.'"
    return f"""ELSIF {name} < {least} THEN
    RAISE invalid_parameter_value USING {hint},
        MESSAGE = format('{name} is %s, but must be at least {least}', {name});
ELSIF {name} > {limits.NEIGHBOURS} THEN
    RAISE program_limit_exceeded USING {hint},
        MESSAGE = format('{name} is %s, but the limit is {limits.NEIGHBOURS}', {name});"""


class QuerySteps:
    """A variable that a plain search leaves NULL costs it nothing, so NULL stands for the usual case.

    The query's sketch is in the variables `own_numbers`, `own_labels` and so on.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        self._v = Vectors(design.pgvector)

    def variables(self) -> dict[str, str]:
        """Their types, and first values."""
        design, vector = self._design, self._v.type
        found = {"w": f"{FLOAT}[] := {_floats(design.weights)}", "identity": "bigint", "last_distance": "real"}
        found |= {"other_zeros": "boolean" + " := true" * (not all(design.weights))}
        found |= {f"last_{key}": f"{design.side}.{key}%TYPE" for key in design.keys}
        found |= {f"own_{column}": sql_type for column, sql_type in design.sketch_columns.items()}
        found |= {f"probe_{graph.column}": f"{design.pgvector}.{graph.type}" for graph in design.graphs}
        found |= {f"query_{part.column}": vector for part in design.vectors}
        found |= {f"bound_{part.column}": vector for part in design.vectors if part.measured}
        if design.numbers:
            found |= dict.fromkeys(("swapped_numbers", "number_weights"), vector)
        if design.labels:
            found |= {"label_costs": vector, "mismatches": f"{FLOAT}[]"}
        if design.measured:
            found |= {"slack": FLOAT, "sketched_weight": FLOAT}
        return found

    def options(self) -> str:
        """For whatever a plain search for k rows does not need.

        `shift` is the share of the weight that the query moves between attributes. `other_zeros` says that rows
        which are not identical to it may be at 0 too, or that more than k of them are wanted.
        """
        design = self._design
        *keys, distance = map(literal, design.result)
        last = ", ".join(f"'{key}', after -> {name}" for key, name in zip(design.keys, keys, strict=True))
        alone = "".join(
            f"\n    graph := CASE WHEN w[{p + 1}] = 1 THEN {i} ELSE graph END;"
            for i, p in enumerate(design.settings.alone, 1)
        )
        hint = literal(f"Give a JSON object with the keys {', '.join(design.result)}.")
        return f"""IF k IS NULL AND radius IS NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = 'k or the radius is NULL', HINT = 'Give a number.';
ELSIF radius = 'NaN' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'the radius is NaN', HINT = 'Give a number.';
{_range_check("k", 0)}
{_range_check("candidates", 1)}
END IF;
IF query IS NOT NULL THEN
    q := {design.name("parse")}(query, {design.table});
END IF;
IF weights IS NOT NULL OR NOT query ?& {design.name("names")}() THEN
    w := {design.name("weights")}(weights, query);
    shift := (SELECT sum(abs(asked - fitted)) / 2 FROM unnest(w, {_floats(design.weights)}) u(asked, fitted));{alone}
END IF;
other_zeros := 0 = ANY (w) OR radius IS NOT NULL;
trusting := candidates IS NOT NULL AND k IS NOT NULL;
IF after IS NOT NULL THEN
    IF jsonb_typeof(after -> {distance}) IS DISTINCT FROM 'number'
       OR NOT jsonb_strip_nulls(after) ?& {text_array(design.result)} THEN
        RAISE invalid_parameter_value USING MESSAGE = 'after must be the last row of the page before',
            HINT = {hint};
    END IF;
    SELECT {design.key_list("s")}, after -> {distance}
    INTO {", ".join(f"last_{key}" for key in design.keys)}, last_distance
    FROM jsonb_populate_record(NULL::{design.side}, jsonb_build_object({last})) s;
END IF;
IF k = 0 THEN
    RETURN;
END IF;"""

    def prepare(self) -> str:
        """From the query's sketch to what rows are compared with."""
        design, v, steps = self._design, self._v, []
        if count := len(design.numbers):
            halves = (v.slice("own_numbers", start, count) for start in (count, 0))
            steps.append(f"swapped_numbers := {v.apply('||', *halves)};")
        for part in design.vectors:
            steps.append(f"query_{part.column} := {v.apply('*', f'own_{part.column}', v.constant(signs(part.width)))};")
        steps += [f"probe_{g.column} := {probe(design, g, 'own_', 'swapped_numbers')};" for g in design.graphs]
        steps += [self._weigh_numbers()] if design.numbers else []
        steps += [self._weigh_labels()] if design.labels else []
        if design.packing.customs:
            steps.append(f"sketched_weight := {' + '.join(f'w[{position + 1}]' for position in design.packing.coded)};")
        return "\n".join(steps)

    def _weigh_numbers(self) -> str:
        """Numbers of equal weight need no product for each row."""
        design, v = self._design, self._v
        even = len({design.weights[position] for position in design.numbers}) == 1
        return f"""IF {"shift > 0" if even else "true"} THEN
    number_weights := {v.of(array(f"w[{position + 1}]" for position in design.numbers * 2))};
    own_numbers := {v.apply("*", "own_numbers", "number_weights")};
    swapped_numbers := {v.apply("*", "swapped_numbers", "number_weights")};
END IF;"""

    def _weigh_labels(self) -> str:
        """`label_costs` is what each slot's label would add to the distance."""
        design, v, basis = self._design, self._v, self._design.coder.encoder.basis
        pairs = list(zip(design.labels, basis.mismatches, strict=True))
        fitted = [design.weights[position] * mismatch for position, mismatch in pairs]
        slots = f"unnest(mismatches, '{{{','.join(map(str, basis.slots))}}}'::integer[]) u(m, slots)"
        differing = v.apply(
            "-", v.constant([1] * basis.slots.sum()), v.apply("*", "own_labels", v.constant(learnt(basis)))
        )
        return f"""IF shift > 0 THEN
    mismatches := {array(f"w[{position + 1}] * {literal(mismatch)}" for position, mismatch in pairs)};
    label_costs := {v.of(f"ARRAY(SELECT m FROM {slots}, generate_series(1, slots))")};
ELSE
    mismatches := {_floats(fitted)};
    label_costs := {v.constant(np.repeat(fitted, basis.slots))};
END IF;
label_costs := {v.apply("*", "label_costs", differing)};"""

    def bounds(self) -> str:
        """For the scan. An omitted length comes from a difference of squares, which keeps about three digits."""
        design, v = self._design, self._v
        steps, sizes = [], ["0.001"]
        for part in design.vectors:
            if part.measured and part.bounded:
                own, power = f"own_{part.column}", 2 if part.attribute.space_metric == "cosine" else 1
                steps.append(f"bound_{part.column} := {v.apply('*', own, v.constant(signs(part.width, bound=True)))};")
                sizes.append(f"w[{part.position + 1}] * (1 + {v.call('vector_norm', own)}) ^ {power}")
        return "\n".join([*steps, f"slack := 0.002 * ({' + '.join(sizes)});"]) if design.measured else ""
