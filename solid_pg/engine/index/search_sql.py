"""The generated search function.

It sketches the query, and asks a graph for more and more candidates until a round can be trusted. Once that would
cost as much as the scan of the sketches, it scans.
"""

import math
from collections.abc import Callable
from functools import partial
from textwrap import indent

from solid_pg.engine import limits
from solid_pg.engine.db.database import SAFE_PATH, value
from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance.arithmetic import FLOAT
from solid_pg.engine.index import guards_sql
from solid_pg.engine.index.code_sql import jitter, nearness
from solid_pg.engine.index.design import Design, Graph
from solid_pg.engine.index.query_steps import QuerySteps
from solid_pg.engine.index.ranking_sql import FILTERED, RankingSql
from solid_pg.engine.index.statements import CHECKED, graph_round, scan

SET_ASIDE = "_format1"
"""Ends the name of an overload that a migration had to keep for a user's view."""
PUBLIC = tuple(name + suffix for name in ("solid_knn", "solid_range") for suffix in ("", SET_ASIDE))
OPTIONS = {
    "filter text": "NULL",
    "params text[]": "NULL",
    "weights jsonb": "NULL",
    "exact boolean": "false",
    "candidates integer": "NULL",
    "after jsonb": "NULL",
}

# A candidate costs about as much as scanning 25 sketches, and a search may need several rounds.
_SKETCHES_PER_CANDIDATE = 50
# A sketch that must be joined to its row, for a filter or to measure a set, costs about three times as much.
_JOINED = 3
# pgvector's limit for ef_search, and its default limit for an iterative scan.
_WIDEST_BEAM, _LONGEST_WALK = 1_000, 20_000
# The share of the weight that a query can move between attributes before the graph is no guide. It is less if an
# attribute does not count at all, since a row that is far in that one alone is then an exact match.
_MOST_SHIFT, _MOST_DROPPED = 0.35, 0.1
# Within those limits a search starts wider, twice as wide for a tenth of the weight, which spares it a failed round.
_WIDER_PER_SHIFT = 10
# From one round to the next. All the failed rounds together then cost under half of the last.
_WIDER = 3
# A beam of one width misses more in a larger graph, so it widens by this power of the table's growth.
_GROWTH = 0.5
# A plan made for one query skips the attributes that do not count. From this many rows, that repays the planning.
_PLANNED_ROWS = 10_000
# These settle which rows a statement asks for, and which rounds are accepted.
_ROUND = {"n": "integer", "usual": FLOAT, "reach": "real", "own_nearness": FLOAT, "trusting": "boolean"}


def _nested(code: str, depth: int) -> str:
    return indent(code, "    " * depth).lstrip()


class SearchSql:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._steps = QuerySteps(design)
        self._shared = self._steps.variables() | _ROUND
        self._passed = ["params", "q", "k", "radius", *self._shared]

    def write(self) -> None:
        """Its plans are generic, and must use the graph even if they were made while the table was small."""
        design = self._design
        parameters = [f"q {design.name('query')}", "query jsonb", "k integer", f"radius {FLOAT}", *OPTIONS]
        parameters.append("caller_path text")
        columns = zip([*design.keys, "distance"], design.result.values(), strict=True)
        returns = f"TABLE ({', '.join(map(' '.join, columns))})"
        guards_sql.write_resume(design, parameters, returns)
        settings = f"SET search_path = {SAFE_PATH} SET plan_cache_mode = force_generic_plan SET enable_sort = off"
        design.functions.plpgsql(
            "search", parameters, returns, self._body(), f"STABLE ROWS 10 {settings} SET jit = off"
        )

    def _answer(self, statement: Callable[[RankingSql], str], plan_if: str | None = None) -> str:
        """The statement with the caller's filter in it, or planned for this query, or else with its kept plan."""
        ranking, using = partial(RankingSql, self._design, self._passed), f"USING {', '.join(self._passed)}"
        planned = ""
        if plan_if:
            text = literal(statement(ranking(planned=True)))
            planned = f"ELSIF {plan_if} THEN\n    RETURN QUERY EXECUTE {text} {using};"
        return f"""IF filtered IS NOT NULL THEN
    RETURN QUERY EXECUTE pg_catalog.replace({literal(statement(ranking(planned=True, filtered=True)))},
        {literal(FILTERED)}, filtered)
    {using};
{planned}
ELSE
    RETURN QUERY {statement(ranking())};
END IF;"""

    def _round(self) -> str:
        def on(graph: Graph) -> str:
            return self._answer(lambda ranking: graph_round(ranking, graph))

        main, *others = self._design.graphs
        cases = "".join(f"WHEN {i} THEN\n{on(graph)}\n" for i, graph in enumerate(others, 1))
        return f"CASE graph\n{cases}ELSE\n{on(main)}\nEND CASE;" if others else on(main)

    def _first_round(self) -> str:
        """The build measured `usual` for 10 answers beside the row itself, and for the table's size then."""
        settings = self._design.settings
        counts, reaches = (
            array(f"{literal(x)}::{FLOAT}" for x in xs) for xs in (settings.candidates, settings.reaches)
        )
        return f"""usual := CASE WHEN FOUND OR graph > 0 THEN ({counts})[COALESCE(graph, 0) + 1]
    ELSE {literal(settings.unstored)} END
    * {self._growth};
reach := ({reaches})[COALESCE(graph, 0) + 1];"""

    @property
    def _growth(self) -> str:
        rows = max(self._design.settings.table_rows, 1)
        return f"greatest(stored / {rows}, 1) ^ {_GROWTH} * greatest(k, {CHECKED}) / {CHECKED + 1}"

    def _near_round(self) -> str:
        """A cheaper round for an unstored query. If it fails, the search leaps to where it would have begun."""
        settings = self._design.settings
        if not settings.near_candidates:
            return ""
        return f"""IF (shift > 0) IS NOT TRUE AND candidates IS NULL THEN
    usual := {settings.near_candidates} * {self._growth};
    reach := {literal(float(settings.near_reach or 0))};
    leap := {literal(settings.unstored / settings.near_candidates if settings.unstored else math.inf)};
END IF;"""

    def _body(self) -> str:
        design, steps, most = self._design, self._steps, limits.NEIGHBOURS
        own = ", ".join(f"own_{column}" for column in design.sketch_columns)
        variables = self._shared | dict.fromkeys(("shift", "stored", "matching", "widest", "leap"), FLOAT)
        variables |= {"graph": "integer", "answers": "bigint"} | dict.fromkeys(
            ("filtered", "beam", "walk", "ignored"), "text"
        )
        main, digest = design.graphs[0], design.name("digest")
        variables["own_code"] = f"{design.pgvector}.{main.type}"
        resume = f"RETURN QUERY SELECT * FROM {design.name('resume')}(q, query, {guards_sql.PASSED});"
        restricted = f"pg_catalog.row_security_active({design.table}::pg_catalog.oid)"
        declarations = "\n".join(f"{name} {kind};" for name, kind in variables.items())
        return f"""#variable_conflict use_column
DECLARE
    {_nested(declarations, 1)}
BEGIN
    IF num_nonnulls(query, weights, candidates, after) > 0 OR (k BETWEEN 1 AND {most}) IS NOT TRUE THEN
        {_nested(steps.options(), 2)}
    END IF;
    {guards_sql.write_partition_check(design)}
    -- A stored row has its sketch already. A row without any attribute is identical to none.
    identity := NULLIF({digest}(q), {value(design.functions.db, f"SELECT {digest}(NULL)")});
    stored := pg_relation_size({literal(design.side)}::regclass) / {literal(float(design.row_bytes))};
    SELECT {", ".join(f"s.{column}" for column in design.sketch_columns)}, s.{main.column} INTO {own}, own_code
    FROM {design.side} s WHERE s.digest = identity ORDER BY {design.key_list("s")} LIMIT 1;
    {_nested(self._first_round(), 1)}
    IF NOT FOUND THEN
        {_nested(self._near_round(), 2)}
        SELECT * INTO {own} FROM {design.name("encode")}(q);
        IF NOT FOUND THEN
            {resume}
            RETURN;
        END IF;
    END IF;
    IF {design.length("own_")} > {literal(design.settings.extent)} THEN
        usual := NULL;
    END IF;
    {_nested(steps.prepare(), 1)}
    own_nearness := {nearness(design, main, "own_code", f"probe_{main.column}")} + {literal(jitter(main))};

    n := usual;
    widest := least(stored * {_JOINED if design.opaque else 1} / {_SKETCHES_PER_CANDIDATE}, {_LONGEST_WALK});
    IF num_nonnulls(shift, filter, candidates) > 0 OR exact OR {"true" if design.packing.customs else restricted} THEN
        IF graph IS NULL AND shift > 0 THEN
            usual := CASE WHEN shift < CASE WHEN 0 = ANY (w) THEN {_MOST_DROPPED} ELSE {_MOST_SHIFT} END
                          THEN usual * (1 + {_WIDER_PER_SHIFT} * shift) END;
        END IF;
        -- Filters, policies and metrics may rely on the caller's schemas.
        ignored := set_config('search_path', concat_ws(', ', 'pg_catalog', NULLIF(caller_path, '')), true);
        IF filter IS NOT NULL OR {restricted} THEN
            SELECT * INTO filtered, matching FROM {design.name("filter")}(COALESCE(filter, 'true'), params);
        END IF;
        n := CASE WHEN exact THEN NULL WHEN candidates IS NOT NULL THEN greatest(candidates, k, {CHECKED})
                  WHEN usual IS NOT NULL THEN least(usual * greatest(stored / (matching + 1), 1), 1e9) END;
        widest := CASE WHEN trusting THEN {_LONGEST_WALK}
                       ELSE least(widest, matching * {_JOINED} / {_SKETCHES_PER_CANDIDATE}) END;
    END IF;

    WHILE n <= widest LOOP
        IF n > {_WIDEST_BEAM} THEN
            walk := pg_catalog.current_setting('hnsw.iterative_scan', true);
            EXIT WHEN walk IS NULL;
            -- If even this misses the query's own row, nothing links to that row, which says nothing of the others.
            own_nearness := NULL;
            ignored := pg_catalog.set_config('hnsw.iterative_scan', 'relaxed_order', true);
        END IF;
        beam := pg_catalog.current_setting('hnsw.ef_search');
        ignored := pg_catalog.set_config('hnsw.ef_search', least(n, {_WIDEST_BEAM})::pg_catalog.text, true);
        {_nested(self._round(), 2)}
        ignored := pg_catalog.set_config('hnsw.ef_search', beam, true)
            || CASE WHEN walk IS NOT NULL THEN pg_catalog.set_config('hnsw.iterative_scan', walk, true) END;
        IF FOUND THEN
            RETURN;
        END IF;
        EXIT WHEN n * leap > widest;
        n := n * COALESCE(leap, {_WIDER});
        usual := usual * COALESCE(leap, 1);
        -- Only the first full round is distrusted for answers that lie farther off than any that the build saw.
        reach := CASE WHEN leap IS NOT NULL THEN {literal(design.settings.reaches[0])}::real END;
        leap := NULL;
    END LOOP;

    ignored := pg_catalog.set_config('enable_sort', 'on', true);
    {_nested(steps.bounds(), 1)}
    {_nested(self._answer(scan, f"stored > {_PLANNED_ROWS}"), 1)}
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
