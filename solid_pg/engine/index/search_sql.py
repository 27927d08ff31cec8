"""The generated search function, and the `solid_knn` and `solid_range` that call it.

It sketches the query, and asks a graph for more and more candidates until a round can be trusted. Once that would
cost as much as the scan of the sketches, it scans.
"""

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.db.database import SAFE_PATH, value
from solid_pg.engine.db.functions import TAG_LENGTH, drop_public
from solid_pg.engine.db.quoting import array, ident, literal, text_array
from solid_pg.engine.db.relation import unused
from solid_pg.engine.index.code_sql import probe
from solid_pg.engine.index.design import Design
from solid_pg.engine.index.ranking_sql import FILTERED, RankingSql
from solid_pg.engine.index.vectors import Vectors
from solid_pg.methods.index.sketch import learnt, signs

SET_ASIDE = "_format1"
"""Ends the name of an overload that a migration had to keep for a user's view."""
PUBLIC = tuple(name + suffix for name in ("solid_knn", "solid_range") for suffix in ("", SET_ASIDE))
_OPTIONS = {
    "filter text": "NULL",
    "params text[]": "NULL",
    "weights jsonb": "NULL",
    "exact boolean": "false",
    "candidates integer": "NULL",
    "after jsonb": "NULL",
}
_PASSED = "k, radius, filter, params, weights, exact, candidates, after, caller_path"
_FLOAT = "double precision"

CHECKED = 10
"""A round is judged on at least this many answers, since fewer say little."""
# A candidate costs about as much as scanning 25 sketches, and a search may need several rounds.
_SKETCHES_PER_CANDIDATE = 50
# pgvector's limit for ef_search, and its default limit for an iterative scan.
_WIDEST_BEAM, _LONGEST_WALK = 1_000, 20_000
# The share of the weight that a query can move between attributes before the graph is no guide.
_MOST_SHIFT = 0.35
# Less if an attribute does not count at all, since a row that is far in it alone is then an exact match.
_MOST_DROPPED = 0.1


def _indented(steps: list[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(steps)


def _floats(values: list[float]) -> str:
    return f"'{{{','.join(map(repr, values))}}}'::{_FLOAT}[]"


class SearchSql:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._v = Vectors(design.pgvector)
        names = [column.name for column in design.key.columns]
        self._result_names = [*names, unused("distance", names)]
        self._result_types = [*(column.sql_type for column in design.key.columns), _FLOAT]

    def _returns(self, names: list[str]) -> str:
        return ", ".join(f"{name} {sql_type}" for name, sql_type in zip(names, self._result_types, strict=True))

    def _shared_variables(self) -> dict[str, str]:
        """Those that the ranking's statements read, with their types and first values."""
        design, vector = self._design, self._v.type
        shared = {
            "w": f"{_FLOAT}[] := {_floats(design.weights)}",
            "identity": "bigint",
            "wanted": "integer := k",
            "checked": f"integer := greatest(k, {CHECKED})",
            "within": f"{_FLOAT} := radius",
            "n": "integer",
            "fewest": "integer",
            "reach": "real",
            "trusting": "boolean := false",
            "only_identical": f"real := {0 if all(design.weights) else -1}",
            "last_distance": "real",
        }
        shared |= {f"last_{key}": f"{design.side}.{key}%TYPE" for key in design.keys}
        shared |= {f"probe_{graph.column}": f"{design.pgvector}.{graph.type}" for graph in design.graphs}
        shared |= {f"query_{part.column}": vector for part in design.vectors}
        shared |= {f"bound_{part.column}": vector for part in design.vectors if part.measured}
        if design.numbers:
            shared |= dict.fromkeys(("own_numbers", "swapped_numbers", "number_weights"), vector)
            shared["number_factor"] = f"{_FLOAT} := {literal(design.weights[design.numbers[0]] / 4)}"
        if design.labels:
            shared |= {"label_costs": vector, "mismatches": f"{_FLOAT}[]", "own_rare": "bigint[]"}
        if design.measured:
            shared |= {"to_measure": "integer", "slack": _FLOAT, "sketched_weight": _FLOAT}
        return shared

    def _options(self) -> list[str]:
        """Steps for whatever a plain search for k rows does not need."""
        design, most = self._design, limits.NEIGHBOURS

        def check(name: str, least: int) -> list[str]:
            hint = f"HINT = 'Choose a value from {least} to {most}.';"
            return [
                f"ELSIF {name} < {least} THEN",
                f"    RAISE invalid_parameter_value USING MESSAGE = format('{name} is %s, but must be at least {least}', {name}), {hint}",
                f"ELSIF {name} > {most} THEN",
                f"    RAISE program_limit_exceeded USING MESSAGE = format('{name} is %s, but the limit is {most}', {name}), {hint}",
            ]

        *keys, distance = map(literal, self._result_names)
        last = ", ".join(f"'{key}', after -> {name}" for key, name in zip(design.keys, keys, strict=True))
        alone = "".join(
            f" WHEN w[{position + 1}] = 1 THEN {graph}" for graph, position in enumerate(design.settings.alone, 1)
        )
        return [
            "IF k IS NULL AND radius IS NULL THEN",
            "    RAISE invalid_parameter_value USING MESSAGE = 'k or the radius is NULL', HINT = 'Give a number.';",
            "ELSIF radius = 'NaN' THEN",
            "    RAISE invalid_parameter_value USING MESSAGE = 'the radius is NaN', HINT = 'Give a number.';",
            *check("k", 0),
            *check("candidates", 1),
            "END IF;",
            f"wanted := COALESCE(k, {most + 1});",
            "trusting := candidates IS NOT NULL AND k IS NOT NULL;",
            "IF query IS NOT NULL THEN",
            f"    q := {design.name('parse')}(query, {design.name('table')}());",
            "END IF;",
            f"IF weights IS NOT NULL OR NOT query ?& {design.name('names')}() THEN",
            f"    w := {design.name('weights')}(weights, query);",
            f"    shift := (SELECT sum(abs(asked - fitted)) / 2 FROM unnest(w, {_floats(design.weights)}) u(asked, fitted));",
            "    only_identical := CASE WHEN 0 = ANY (w) THEN -1 ELSE 0 END;",
            *([f"    graph := CASE{alone} ELSE 0 END;"] if alone else []),
            "END IF;",
            "IF radius IS NOT NULL THEN",
            "    only_identical := -1;",
            "END IF;",
            "IF after IS NOT NULL THEN",
            f"    IF jsonb_typeof(after -> {distance}) IS DISTINCT FROM 'number'",
            f"       OR NOT jsonb_strip_nulls(after) ?& {text_array(self._result_names)} THEN",
            "        RAISE invalid_parameter_value USING MESSAGE = 'after must be the last row of the page before',",
            f"            HINT = {literal(f'Give a JSON object with the keys {chr(44).join(self._result_names)}.'.replace(',', ', '))};",
            "    END IF;",
            f"    SELECT {design.key_list('s')}, after -> {distance} INTO {', '.join(f'last_{key}' for key in design.keys)}, last_distance",
            f"    FROM jsonb_populate_record(NULL::{design.side}, jsonb_build_object({last})) s;",
            "END IF;",
            "IF k = 0 THEN",
            "    RETURN;",
            "END IF;",
        ]

    def _prepare(self) -> list[str]:
        """Steps from the query's sketch, in the `own_` variables, to what the statements compare rows with."""
        design, v, steps = self._design, self._v, []
        if count := len(design.numbers):
            halves = (v.slice("own_numbers", start, count) for start in (count, 0))
            steps.append(f"swapped_numbers := {v.apply('||', *halves)};")
        for part in design.vectors:
            steps.append(f"query_{part.column} := {v.apply('*', f'own_{part.column}', v.constant(signs(part.width)))};")
        steps += [
            f"probe_{graph.column} := {probe(design, graph, 'own_', 'swapped_numbers')};" for graph in design.graphs
        ]
        if count:
            weights = v.of(array(f"w[{position + 1}]" for position in design.numbers * 2))
            even = len({design.weights[position] for position in design.numbers}) == 1
            steps += [
                f"IF {'shift > 0' if even else 'true'} THEN",
                f"    number_weights := {weights};",
                "    number_factor := 0.25;",
                *(f"    {x} := {v.apply('*', x, 'number_weights')};" for x in ("own_numbers", "swapped_numbers")),
                "END IF;",
            ]
        if design.labels:
            basis = design.coder.encoder.basis
            fitted = [design.weights[p] * m for p, m in zip(design.labels, basis.mismatches, strict=True)]
            asked = array(f"w[{p + 1}] * {literal(m)}" for p, m in zip(design.labels, basis.mismatches, strict=True))
            slots = f"'{{{','.join(map(str, basis.slots))}}}'::integer[]"
            spread = f"ARRAY(SELECT m FROM unnest(mismatches, {slots}) u(m, slots), LATERAL (SELECT generate_series(1, slots)) s)"
            differing = v.apply(
                "-", v.constant([1] * basis.slots.sum()), v.apply("*", "own_labels", v.constant(learnt(basis)))
            )
            steps += [
                f"mismatches := {_floats(fitted)};",
                f"label_costs := {v.constant(np.repeat(fitted, basis.slots))};",
                "IF shift > 0 THEN",
                f"    mismatches := {asked};",
                f"    label_costs := {v.of(spread)};",
                "END IF;",
                f"label_costs := {v.apply('*', 'label_costs', differing)};",
            ]
        if design.packing.customs:
            steps.append(f"sketched_weight := {' + '.join(f'w[{position + 1}]' for position in design.packing.coded)};")
        return steps

    def _before_scan(self) -> list[str]:
        design, v = self._design, self._v
        if not design.measured:
            return []
        wide = [part for part in design.vectors if part.measured and part.bounded]
        # The omitted length comes from a difference of squares, which keeps about three digits.
        sizes = "".join(
            f" + w[{p.position + 1}] * (1 + {v.call('vector_norm', f'own_{p.column}')}) ^ {1 + (p.attribute.space_metric == 'cosine')}"
            for p in wide
        )
        return [
            "to_measure := 2 * COALESCE(k, 0);",
            f"slack := 0.002 * (0{sizes}) + 1e-6;",
            *(
                f"bound_{p.column} := {v.apply('*', f'own_{p.column}', v.constant(signs(p.width, bound=True)))};"
                for p in wide
            ),
        ]

    def _first_round(self) -> list[str]:
        """Steps that choose `n`. The build measured it for 10 answers, the fitted weights and the table's size then."""
        settings = self._design.settings
        candidates = array(f"{literal(count)}::integer" for count in settings.candidates)
        reaches = array(f"{literal(reach)}::real" for reach in settings.reaches)
        return [
            f"usual := CASE WHEN is_stored OR graph > 0 THEN ({candidates})[graph + 1] ELSE {literal(settings.unstored)} END",
            f"    * greatest(stored / {max(settings.table_rows, 1)}, 1) ^ 0.25;",
            f"reach := COALESCE(({reaches})[graph + 1], 'Infinity');",
            "IF graph = 0 AND shift > 0 THEN",
            f"    usual := CASE WHEN shift < CASE WHEN 0 = ANY (w) THEN {_MOST_DROPPED} ELSE {_MOST_SHIFT} END THEN usual * (1 + 10 * shift) END;",
            "END IF;",
            f"fewest := 0.75 * greatest(usual, {2 * CHECKED}) * checked / {CHECKED + 1};",
            "n := CASE WHEN exact THEN NULL WHEN candidates IS NOT NULL THEN greatest(candidates, checked)",
            f"          ELSE least(1e9, usual * checked / {CHECKED + 1} * greatest(stored / (matching + 1), 1)) + 0 * usual END;",
        ]

    def _body(self) -> str:
        design = self._design
        shared = self._shared_variables()
        own = {column: f"own_{column}" for column in design.sketch_columns}
        into = ", ".join(own[column] for column in design.sketch_columns)
        sketch = ", ".join(f"s.{column}" for column in design.sketch_columns)
        declared = shared | {own[column]: kind for column, kind in design.sketch_columns.items()}
        declared |= {
            "shift": f"{_FLOAT} := 0",
            "graph": "integer := 0",
            "is_stored": "boolean",
            "filtered": "text",
            "setting": "text",
        }
        declared |= dict.fromkeys(("stored", "matching", "usual"), _FLOAT) | {
            "former_settings": "text[]",
            "answers": "bigint",
        }
        passed = ["params", "q", *shared]
        static = RankingSql(design, {name: name for name in passed}, filtered=False)
        dynamic = RankingSql(design, {name: f"${i}" for i, name in enumerate(passed, 1)}, filtered=True)

        def answer(plain: str, with_filter: str) -> list[str]:
            text = f"pg_catalog.replace({literal(with_filter)}, {literal(FILTERED)}, filtered)"
            return [
                "IF filtered IS NULL THEN",
                f"    RETURN QUERY {plain};",
                "ELSE",
                f"    RETURN QUERY EXECUTE {text}\n        USING {', '.join(passed)};",
                "END IF;",
            ]

        rounds = answer(static.graph(design.graphs[0]), dynamic.graph(design.graphs[0]))
        for i, graph in enumerate(design.graphs[1:], 1):
            rounds = [
                f"IF graph = {i} THEN",
                *answer(static.graph(graph), dynamic.graph(graph)),
                "ELSE",
                *rounds,
                "END IF;",
            ]
        if design.measured:
            rounds.insert(0, "to_measure := greatest(n / 2, 2 * checked);")
        digest, table = design.name("digest"), f"{design.name('table')}()"
        blank = value(design.functions.db, f"SELECT {digest}(NULL)")
        resume = f"RETURN QUERY SELECT * FROM {design.name('resume')}(q, query, {_PASSED});"
        most = limits.NEIGHBOURS
        return f"""#variable_conflict use_column
DECLARE
    {_indented([f"{name} {kind};" for name, kind in declared.items()], 1)}
BEGIN
    IF num_nonnulls(query, weights, candidates, after) > 0 OR (k BETWEEN 1 AND {most}) IS NOT TRUE THEN
        {_indented(self._options(), 2)}
    END IF;

    -- A row without any attribute is identical to none.
    identity := NULLIF({digest}(q), {blank});
    SELECT {sketch} INTO {into} FROM {design.side} s WHERE s.digest = identity ORDER BY {design.key_list("s")} LIMIT 1;
    is_stored := FOUND;
    IF NOT FOUND THEN
        SELECT * INTO {into} FROM {design.name("encode")}(q);
        IF NOT FOUND THEN
            {resume}
            RETURN;
        END IF;
    END IF;
    {_indented(self._prepare(), 1)}

    stored := pg_relation_size({literal(design.side)}::regclass) / {literal(float(design.row_bytes))};
    IF filter IS NOT NULL OR row_security_active({table}){" OR true" * bool(design.packing.customs)} THEN
        -- Filters, policies and metrics may rely on the caller's schemas.
        setting := set_config('search_path', concat_ws(', ', 'pg_catalog', NULLIF(caller_path, '')), true);
        IF filter IS NOT NULL OR pg_catalog.row_security_active({table}::pg_catalog.oid) THEN
            SELECT * INTO filtered, matching FROM {design.name("filter")}(COALESCE(filter, 'true'), params);
        END IF;
    END IF;
    {_indented(self._first_round(), 1)}

    WHILE n <= {_LONGEST_WALK} AND (trusting OR n * {_SKETCHES_PER_CANDIDATE} < least(stored, 3 * matching)) LOOP
        former_settings := ARRAY[pg_catalog.current_setting('hnsw.ef_search'), pg_catalog.current_setting('hnsw.iterative_scan', true)];
        IF n > {_WIDEST_BEAM} THEN
            EXIT WHEN former_settings[2] IS NULL;
            setting := pg_catalog.set_config('hnsw.iterative_scan', 'relaxed_order', true);
        END IF;
        setting := pg_catalog.set_config('hnsw.ef_search', least(n, {_WIDEST_BEAM})::pg_catalog.text, true);
        -- A query far from every row is harder for the graph than those that the build tried.
        IF n >= 3 * usual OR checked > 2 * {CHECKED} THEN
            reach := 'Infinity';
        END IF;
        {_indented(rounds, 2)}
        setting := pg_catalog.set_config('hnsw.ef_search', former_settings[1], true);
        IF n > {_WIDEST_BEAM} THEN
            setting := pg_catalog.set_config('hnsw.iterative_scan', former_settings[2], true);
        END IF;
        IF FOUND THEN
            RETURN;
        END IF;
        n := 3 * n;
    END LOOP;

    setting := pg_catalog.set_config('enable_sort', 'on', true);
    {_indented([*self._before_scan(), *answer(static.scan(), dynamic.scan())], 1)}
    GET DIAGNOSTICS answers = ROW_COUNT;
    IF answers > {most} THEN
        RAISE program_limit_exceeded USING MESSAGE = 'more rows are in range than the limit of {most}',
            HINT = 'Lower the radius.';
    END IF;
EXCEPTION WHEN undefined_table THEN
    IF to_regclass({literal(design.side)}) IS NOT NULL THEN
        RAISE;
    END IF;
    {resume}
END"""

    def _parameters(self) -> list[str]:
        extent = ["k integer", f"radius {_FLOAT}"]
        return [f"q {self._design.name('query')}", "query jsonb", *extent, *_OPTIONS, "caller_path text"]

    def _write_resume(self) -> None:
        """For a search that a rebuild has overtaken. Being volatile, it gets a new snapshot under READ COMMITTED."""
        design = self._design
        functions = design.functions
        functions.plpgsql(
            "resume",
            self._parameters(),
            f"TABLE ({self._returns([*design.keys, 'distance'])})",
            f"""DECLARE
    namespace text := {literal(ident(functions.private_schema))};
    label text := regexp_replace({design.name("table")}()::text, '^public\\.', '');
    generation text;
    whole boolean;
BEGIN
    query := COALESCE(query, (SELECT jsonb_object_agg(name, to_jsonb(q) -> ('a' || i - 1))
                              FROM unnest({design.name("names")}()) WITH ORDINALITY u(name, i)));
    FOR generation IN SELECT namespace || '.' || left(relname, -length('network')) FROM pg_class
                      WHERE relnamespace = namespace::regnamespace AND relname ~ '^{functions.prefix[:TAG_LENGTH]}\\w*_network$'
                      ORDER BY oid DESC LOOP
        CONTINUE WHEN to_regclass(generation || 'sketches') IS NULL;
        EXECUTE format('SELECT EXISTS (SELECT FROM %snetwork)', generation) INTO whole;
        IF NOT whole THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = format('the index of %s is empty', label),
                HINT = 'Its schema was copied without its data. Build it again.';
        END IF;
        RETURN QUERY EXECUTE format('SELECT * FROM %ssearch(NULL, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)', generation)
            USING query, {_PASSED};
        RETURN;
    END LOOP;
    RAISE serialization_failure USING MESSAGE = 'the index was replaced during this transaction',
        HINT = 'Retry the transaction.';
END""",
            f"VOLATILE SET search_path = {SAFE_PATH} SET extra_float_digits = 1",
        )

    def write_search(self) -> None:
        """Its plans are generic, and must use the graph even if they were made while the table was small."""
        self._write_resume()
        self._design.functions.plpgsql(
            "search",
            self._parameters(),
            f"TABLE ({self._returns([*self._design.keys, 'distance'])})",
            self._body(),
            f"STABLE ROWS 10 SET search_path = {SAFE_PATH} SET plan_cache_mode = force_generic_plan "
            "SET enable_sort = off SET jit = off",
        )

    def write_overloads(self) -> None:
        design, functions = self._design, self._design.functions
        relation = design.relation
        same_result = value(
            functions.db,
            """SELECT proargnames[pronargs + 1:] = $2 AND proallargtypes[pronargs + 1:] = $3::regtype[]::oid[]
               FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
               WHERE c.oid = $1::oid AND proname = 'solid_knn' AND pronamespace = $4::regnamespace""",
            str(relation.oid),
            list(self._result_names),
            list(self._result_types),
            ident(functions.public_schema),
        )
        if same_result is False:
            drop_public(functions.db, relation, functions.public_schema, PUBLIC)
        searches = (
            ("solid_knn", "k integer", "{}, NULL", "true", "The k nearest rows, through the index."),
            (
                "solid_range",
                f"radius {_FLOAT}",
                "NULL, {}",
                "n.distance <= {}",
                "The rows within a distance, through the index.",
            ),
        )
        for name, extent, bounds, condition, comment in searches:
            for head, query in (
                ([], f"{design.name('read')}($1), NULL"),
                (["query jsonb"], "NULL, COALESCE($2, 'null')"),
            ):
                size, *options = (f"${len(head) + i}" for i in range(2, 3 + len(_OPTIONS)))
                arguments = f"{query}, {bounds.format(size)}, {', '.join(options)}, current_setting('search_path')"
                functions.public(
                    name,
                    [f"q {relation.sql}", *head, extent, *(f"{option} DEFAULT {v}" for option, v in _OPTIONS.items())],
                    f"TABLE ({self._returns([ident(name) for name in self._result_names])})",
                    f"SELECT n.* FROM {design.name('search')}({arguments}) n WHERE {condition.format(size)}",
                    comment,
                    "STABLE ROWS 10",
                )
