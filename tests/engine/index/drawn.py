"""Random tables and queries, and the recall of a search against the exact one."""

import json

import numpy as np

from tests.queries import column, one

KINDS = ("number", "skewed", "grade", "label", "many", "flag", "narrow", "wide", "cosine", "array", "tags", "custom")


def _values(kind, hidden, rng):
    """A column's type, metric and values as text. Each follows the hidden factors as closely as chance has it."""
    rows, noise = len(hidden), rng.choice([0.1, 0.5, 2])

    def mixed(width):
        return hidden @ rng.normal(size=(hidden.shape[1], width)) + noise * rng.normal(size=(rows, width))

    def listed(values, brackets="[]"):
        return [brackets[0] + ",".join(f"{x:.4g}" for x in row) + brackets[1] for row in values]

    x = mixed(1)[:, 0]
    rank = x.argsort().argsort() / rows
    match kind:
        case "number":
            return "float8", "l2", 1000 + x
        case "skewed":
            return "real", "l2", np.exp(x / 2)
        case "grade":
            return "integer", "l2", (5 * rank).astype(int)
        case "label" | "many":
            return "text", "category", [f"L{i}" for i in (rank**2 * (6 if kind == "label" else 400)).astype(int)]
        case "flag":
            return "boolean", "category", rank > 0.97
        case "narrow":
            return "vector(6)", rng.choice(["l2", "l1"]), listed(mixed(6))
        case "wide":
            return "vector(90)", "l2", listed(mixed(90))
        case "cosine":
            width = rng.choice([5, 80])
            return f"halfvec({width})", "cosine", listed(mixed(width))
        case "array":
            values = mixed(rng.choice([4, 70]))
            return (
                "float8[]",
                rng.choice(["l2", "cosine"]),
                listed(np.where(rng.random(values.shape) < 0.01, np.nan, values), "{}"),
            )
        case "tags":
            return "integer[]", "jaccard", listed(np.argsort(mixed(20))[:, :3], "{}")
    return "integer", "apart", (50 * rank).astype(int)


class Table:
    """`t`, with the attributes a0, a1 and so on, and the column `bucket` to filter by."""

    def __init__(self, db, seed, rows, kinds=None, later=0):
        """The `later` rows wait in the table `later`."""
        self.db, self.rng = db, np.random.default_rng(seed)
        rng, total = self.rng, rows + later
        self.kinds = kinds or list(rng.choice(KINDS[:-1], rng.integers(1, 7)))
        size = rng.integers(1, 7)
        hidden = rng.normal(size=(total, size)) + 2 * rng.normal(size=(9, size))[rng.integers(9, size=total)]
        drawn = [_values(kind, hidden, rng) for kind in self.kinds]
        self.names = [f"a{i}" for i in range(len(drawn))]
        gaps = rng.random((total, len(drawn))) < rng.choice([0, 0.1, 0.4], len(drawn))
        copied = np.where(rng.random(total) < rng.choice([0, 0.3]), rng.integers(20, size=total), np.arange(total))
        columns = ", ".join(f"{name} {sql_type}" for name, (sql_type, _, _) in zip(self.names, drawn, strict=True))
        db.execute(f"CREATE TABLE t (id integer PRIMARY KEY, bucket integer, {columns}); CREATE TABLE later (LIKE t)")
        with db.cursor().copy("COPY later FROM STDIN") as copy:
            for key, row in enumerate(copied):
                cells = (None if gaps[row, a] else str(values[row]) for a, (_, _, values) in enumerate(drawn))
                copy.write_row((key, rng.integers(100), *cells))
        db.execute(f"WITH first AS (DELETE FROM later WHERE id < {rows} RETURNING *) INSERT INTO t TABLE first")
        db.execute("CREATE OR REPLACE FUNCTION apart(a integer, b integer) RETURNS integer IMMUTABLE RETURN abs(a - b)")
        metrics = {name: str(metric) for name, (_, metric, _) in zip(self.names, drawn, strict=True)}
        db.execute("ANALYZE t")
        db.execute("CALL solid_fit('t', columns => %s, metrics => %s)", [self.names, json.dumps(metrics)])

    def rows(self, count, where="true"):
        found = f"SELECT jsonb_strip_nulls(to_jsonb(t)) FROM t WHERE {where} ORDER BY hashint4(id) LIMIT {count}"
        return [{name: row.get(name) for name in self.names} for row in column(self.db, found)]

    def searches(self, count):
        """By sort, the query and the options of each."""
        rng, stored = self.rng, self.rows(2 * count)
        stored, others = stored[:count], stored[count:]

        def changed(change):
            return [change(row, other, rng.choice(self.names)) for row, other in zip(stored, others, strict=True)]

        def far(value):
            return 3 * abs(value) + 30 if type(value) in (int, float) else value

        return {
            "stored": changed(lambda row, other, a: (row, {})),
            "doubled": changed(lambda row, other, a: (row, {"weights": json.dumps({a: 2})})),
            "reweighted": changed(lambda row, other, a: (row, {"weights": json.dumps({a: 9})})),
            "disagreeing": changed(lambda row, other, a: (row | {a: other[a]}, {})),
            "out of range": changed(lambda row, other, a: (row | {a: far(other[a])}, {})),
            "unknown": changed(lambda row, other, a: (row | {a: None}, {})),
            "one absent": changed(lambda row, other, a: ({k: v for k, v in row.items() if k != a} or row, {})),
            "one given": changed(lambda row, other, a: ({a: row[a]}, {})),
            "filtered": changed(lambda row, other, a: (row, {"filter": f"bucket < {rng.choice([2, 30, 90])}"})),
        }

    def search(self, query, k=10, **options):
        named = "".join(f", {name} => %({name})s" for name in options)
        call = f"SELECT * FROM solid_knn(NULL::t, %(query)s::jsonb, {k}{named})"
        return self.db.execute(call, {"query": json.dumps(query)} | options).fetchall()

    def recall(self, searches):
        hits = []
        for query, options in searches:
            found, exact = self.search(query, **options), self.search(query, exact=True, **options)
            assert len(found) == len(exact) == len(dict(found))
            assert found == sorted(found, key=lambda row: row[::-1])
            assert all(dict(exact).get(key, distance) == distance for key, distance in found)
            assert [row for row in found if row[1] == 0] == [row for row in exact if row[1] == 0]
            hits += [distance <= exact[-1][1] for _, distance in found]
        return np.mean(hits)

    def graph_scans(self):
        """So far in this transaction."""
        graphs = """SELECT sum(pg_stat_get_xact_numscans(indexrelid))::integer FROM solid.indexes
                    JOIN pg_index ON indrelid = side_table WHERE pg_get_indexdef(indexrelid) ~ 'hnsw'"""
        return one(self.db, graphs)
