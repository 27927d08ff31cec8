"""The two statements that answer a search: one round on a graph, and the scan of the sketches."""

from solid_pg.engine import limits
from solid_pg.engine.db.quoting import literal
from solid_pg.engine.distance.arithmetic import FLOAT, ONE
from solid_pg.engine.index.code_sql import nearness
from solid_pg.engine.index.design import Graph
from solid_pg.engine.index.ranking_sql import RankingSql

CHECKED = 10
"""A round is judged on at least this many answers, since fewer say little."""
# If candidates came in no useful order, the answers would lie on average half way through those after the first
# places. A round is accepted if they lie within a quarter. Where misses thin out exponentially, that is a recall
# of 0.97.
_DEPTH = 0.25
# A round must keep this share of its usual candidates, after dead rows and those that fail the filter.
_KEPT = 0.7


def _wanted(sql: RankingSql) -> str:
    """One more than the limit for a range, so that passing it shows."""
    return f"COALESCE({sql.variables['k']}, {limits.NEIGHBOURS + 1})"


def _early(place: str, total: str) -> str:
    """Whether the answers came early among `total` rows, so that later ones are unlikely to matter."""
    answers = f"s.answers::{FLOAT}"
    allowed = f"({answers} + {ONE}) * {literal(0.5)} + ({total}::{FLOAT} - {answers}) * {literal(_DEPTH)}"
    return f"(s.mean_{place} > {allowed}) IS NOT TRUE AND 3 * s.{place}s <= 2 * {total}"


def _pool(sql: RankingSql, checked: str) -> str:
    """The graph's candidates, and the rows that it can miss: identical ones, and those that share a rare label."""
    design, passes = sql.design, sql.passes(few=True)
    fields = ["s.distance"]
    if design.measured:
        fields = ["s.identical", "s.settled", *(f"s.estimate{v.position}" for v in design.vectors if v.measured)]
    rows = f"SELECT {sql.columns()}, NULL::bigint FROM {design.side} s"
    identical = f"{rows} WHERE {sql.identical} AND {passes}"
    if not design.opaque:
        first = f"ORDER BY {sql.keys} LIMIT greatest({_wanted(sql)}, {checked})"
        identical = f"({identical} AND {sql.later('0::real')} {first})"
    parts = [
        f"SELECT {sql.keys}, {', '.join(fields)}, s.place FROM candidates s WHERE s.indexed IS NOT TRUE",
        identical,
    ]
    if design.labels:
        shared = f"{sql.variables['own_rare']} IS NOT NULL AND {sql.shares_rare} AND ({sql.identical}) IS NOT TRUE"
        parts.append(f"{rows} WHERE {shared} AND {passes}")
    return "\n        UNION ALL ".join(parts)


def graph_round(sql: RankingSql, graph: Graph) -> str:
    """The answers among the `n` nearest codes; no rows unless they can be trusted."""
    design, x = sql.design, sql.variables
    near = nearness(design, graph, f"s.{graph.column}", x[f"probe_{graph.column}"])
    indexed = sql.identical + (f" OR {sql.shares_rare}" if design.labels else "")
    checked, seen = f"greatest({x['k']}, {CHECKED})", "(SELECT pg_catalog.count(*) FROM candidates)"
    pool = _pool(sql, checked)
    statistics = {"answers": "count(*)", "farthest": "max(s.distance)"}
    statistics |= {"places": "count(s.place)", "mean_place": f"avg(s.place::{FLOAT})"}
    trusted = [
        _early("place", seen),
        f"{seen}::{FLOAT} >= {x['usual']} * {literal(_KEPT)}",
        f"(s.farthest > {x['reach']}) IS NOT TRUE",
    ]
    if not graph.alone:
        # A walk that comes less near than the query's own row has strayed, as among rows of another label.
        trusted.append(f"((SELECT s.nearness FROM walked s LIMIT 1) > {x['own_nearness']}) IS NOT TRUE")
    if design.measured:
        # Where the sketches rank the rows well, only the better half of the candidates is measured.
        half, most = not design.opaque and not graph.alone, f"greatest({x['n']} / 2, 2 * {checked})::bigint"
        pool = sql.measured(sql.best(pool, most if half else "ALL"), ", s.place, s.rank")
        if half:
            statistics |= {"ranks": "count(*)", "mean_rank": f"avg(s.rank::{FLOAT})"}
            trusted.append(_early("rank", most))
    return f"""WITH walked AS MATERIALIZED (
        SELECT {sql.columns()}, {indexed} AS indexed, {near} AS nearness
        FROM {design.side} s WHERE s.digest IS NOT NULL ORDER BY nearness LIMIT {x["n"]}
    ), candidates AS MATERIALIZED (
        SELECT s.*, pg_catalog.row_number() OVER () AS place FROM walked s WHERE {sql.passes(few=True)}
    ), answers AS (
        SELECT * FROM ({pool} OFFSET 0) s WHERE {sql.later()}
        ORDER BY greatest(s.distance, {x["radius"]}) FETCH FIRST ({checked}) ROWS WITH TIES
    )
    SELECT {sql.keys}, s.distance::{FLOAT}
    FROM (SELECT s.*, {", ".join(f"pg_catalog.{f} OVER () AS {name}" for name, f in statistics.items())}
          FROM answers s) s
    WHERE s.answers >= {checked}::bigint
      AND ({x["trusting"]} OR s.farthest = 0::real AND {x["other_zeros"]} IS NOT TRUE
           OR {(chr(10) + "           AND ").join(trusted)})
    ORDER BY s.distance, {sql.keys} LIMIT {_wanted(sql)}"""


def scan(sql: RankingSql) -> str:
    """The exact answers.

    Where rows must be measured, those that look best give a distance to beat, and only a row whose lower bound beats
    it is measured after them.
    """
    design, x = sql.design, sql.variables
    rows = f"SELECT {sql.columns()} FROM {design.side} s WHERE s.digest IS NOT NULL AND {sql.passes(few=False)}"
    if design.measured:
        best = sql.best(rows, f"2 * COALESCE({x['k']}, 0)", f"(s.rough < {x['last_distance']}) IS NOT TRUE")
        last = f"""SELECT s.distance FROM ({sql.measured(best)} OFFSET 0) s WHERE {sql.later()}
                   ORDER BY 1 OFFSET {_wanted(sql)} - 1 LIMIT 1"""
        to_beat = f"LEAST(({last}), {x['radius']}, {literal(limits.LARGEST_DISTANCE)})"
        near = f"{sql.rough('bound')} <= (SELECT {to_beat} * {literal(1.0001)} + {x['slack']})"
        rows = sql.measured(f"{rows} AND {near}", few=not design.opaque)
    return f"""SELECT {sql.keys}, s.distance::{FLOAT} FROM ({rows}) s
    WHERE {sql.later()} AND ({x["radius"]} IS NULL OR s.distance <= {x["radius"]})
    ORDER BY {len(design.keys) + 1}, {sql.keys} LIMIT {_wanted(sql)}"""
