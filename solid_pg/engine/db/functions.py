"""Creating and dropping a table's generated functions."""

import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from solid_pg.engine.db.database import Database, value
from solid_pg.engine.db.quoting import body, ident, literal
from solid_pg.engine.db.relation import Relation

TAG_LENGTH = 14  # "solid_" and eight hexadecimal digits
# PostgreSQL names this function when it refuses to drop or retype a fitted column, so its name is the way out.
GUARD = "CALL solid_drop before this change"
# A quoted type name ends in a double quote, so nothing inside one can match.
_DEFAULT = re.compile(r" DEFAULT (\w+|'\w+')$")
_OUTPUT = re.compile(r'\w+ (?:[^,"]|"[^"]*")+')

_SAME_FUNCTION = """
SELECT oid::regprocedure::text FROM pg_proc
WHERE pronamespace = $1::regnamespace AND proname = $2::name AND pg_get_userbyid(proowner) = current_user
  AND COALESCE(proargnames, '{}') = $3::text[]
  AND COALESCE(proallargtypes, ARRAY(SELECT unnest(proargtypes))) = $4::text[]::regtype[]::oid[]
  AND CASE WHEN proretset THEN $5::regtype = 'record'::regtype ELSE prorettype = $5::regtype END
"""
_SAME_TYPE = """
SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = $1::regnamespace AND relname = $2::name AND pg_get_userbyid(relowner) = current_user
GROUP BY c.oid
HAVING array_agg(attname::text ORDER BY attnum) = $3::text[]
   AND array_agg(atttypid ORDER BY attnum) = $4::text[]::regtype[]::oid[]
"""


def new_prefix(sibling: str | None = None) -> str:
    """A name for one generation of objects. It starts with a tag that all objects of a table share."""
    tag = sibling[:TAG_LENGTH] if sibling else f"solid_{secrets.token_hex(4)}"
    return f"{tag}_{secrets.token_hex(4)}"


def metric_helper(position: int) -> str:
    """The private function that measures an attribute which no built-in expression can."""
    return f"metric{position}"


@dataclass(frozen=True)
class Functions:
    """Writes the functions of one model, network or index.

    A body given as `RETURN` binds its names when it is created: it ignores `search_path` and follows renames.
    """

    db: Database
    relation: Relation
    prefix: str
    private_schema: str
    public_schema: str
    in_extension: bool = True
    parallel: bool = True
    retired: str | None = None
    """The prefix of a generation that is about to be dropped.

    A connection frees a function's plans when it is replaced, but never when it is dropped. So each of that
    generation's objects that has the right signature is renamed and replaced, in place of making a new one.
    """

    def private(self, name: str) -> str:
        return ident(self.private_schema, f"{self.prefix}_{name}")

    def _create(self, name: str, parameters: Sequence[str], returns: str, rest: str) -> str:
        signature = f"{name}({', '.join(_DEFAULT.sub('', parameter) for parameter in parameters)})"
        self.db.rows(f"CREATE OR REPLACE FUNCTION {name}({', '.join(parameters)}) RETURNS {returns}\n{rest}")
        self.db.rows(f"GRANT EXECUTE ON FUNCTION {signature} TO PUBLIC")
        return signature

    def _labels(self, labels: str | None) -> str:
        return labels or f"IMMUTABLE PARALLEL {'SAFE' if self.parallel else 'UNSAFE'}"

    def _recycle(self, kind: str, name: str, find: str, fields: Sequence[str], *more: str) -> bool:
        """Give `name` to the retired object of that name, if the query `find` says that it fits."""
        if not self.retired:
            return False
        names, types = ([field.split(" ", 1)[side] for field in fields] for side in (0, 1))
        found = value(self.db, find, ident(self.private_schema), f"{self.retired}_{name}", [*names], [*types], *more)
        if found:
            self.db.rows(f"ALTER {kind} {found} RENAME TO {ident(f'{self.prefix}_{name}')}")
        return bool(found)

    def _private(self, name: str, parameters: Sequence[str], returns: str, rest: str) -> str:
        outputs = _OUTPUT.findall(returns[len("TABLE (") : -1]) if returns.startswith("TABLE (") else []
        self._recycle("FUNCTION", name, _SAME_FUNCTION, [*parameters, *outputs], "record" if outputs else returns)
        self._create(self.private(name), parameters, returns, rest)
        return self.private(name)

    def composite(self, name: str, fields: Sequence[str]) -> str:
        """A private composite type. Returns its name."""
        if not self._recycle("TYPE", name, _SAME_TYPE, fields):
            self.db.rows(f"CREATE TYPE {self.private(name)} AS ({', '.join(fields)})")
        return self.private(name)

    def sql(self, name: str, parameters: Sequence[str], returns: str, result: str, labels: str | None = None) -> str:
        """A private SQL function. Returns its name."""
        return self._private(name, parameters, returns, f"LANGUAGE sql {self._labels(labels)} RETURN {result}")

    def query(self, name: str, parameters: Sequence[str], columns: str, select: str, labels: str) -> None:
        """A private SQL function that returns a table. It binds its names, and PostgreSQL inlines it."""
        code = f"LANGUAGE sql {labels} BEGIN ATOMIC {select}; END"
        self._create(self.private(name), parameters, f"TABLE ({columns})", code)

    def plpgsql(self, name: str, parameters: Sequence[str], returns: str, code: str, labels: str | None = None) -> str:
        """A private PL/pgSQL function, which must set its `search_path` or qualify everything. Returns its name."""
        return self._private(name, parameters, returns, f"LANGUAGE plpgsql {self._labels(labels)} AS {body(code)}")

    def public(
        self, name: str, parameters: Sequence[str], returns: str, result: str, comment: str, labels: str | None = None
    ) -> None:
        """An overload for users. `result` is a query if the function returns a table, otherwise an expression."""
        code = f"BEGIN ATOMIC {result}; END" if returns.startswith("TABLE") else f"RETURN {result}"
        name = ident(self.public_schema, name)
        signature = self._create(name, parameters, returns, f"LANGUAGE sql {self._labels(labels)} {code}")
        self.db.rows(f"COMMENT ON FUNCTION {signature} IS {literal(comment)}")
        if self.in_extension:
            # OR REPLACE keeps the owner of a function that was there, who could then change what others run.
            self.db.rows(f"ALTER FUNCTION {signature} OWNER TO CURRENT_USER")
            # This locks the extension against every other fit, so it is only for a body that calls nothing of ours.
            if f"{ident(self.private_schema)}." not in result and "solid._" not in result:
                self.db.rows(f"ALTER FUNCTION {signature} DEPENDS ON EXTENSION solid_pg")

    def guard(self, columns: Iterable[str]) -> None:
        """Depend on the columns. Created first, so that PostgreSQL comes upon it first."""
        fields = ", ".join(f"(t).{ident(column)}" for column in columns)
        self.sql(GUARD, [f"t {self.relation.sql}"], "integer", f"num_nulls(ROW({fields}))")


def drop_public(db: Database, relation: Relation, schema: str, names: Sequence[str]) -> None:
    """Drop a table's overloads. PostgreSQL refuses if a user's view needs one."""
    overloads = db.rows(
        """SELECT p.oid::regprocedure::text AS signature FROM pg_proc p JOIN pg_class c ON p.proargtypes[0] = c.reltype
           WHERE c.oid = $1::oid AND pronamespace = $2::regnamespace AND proname = ANY ($3::text[])""",
        str(relation.oid),
        ident(schema),
        list(names),
    )
    if overloads:
        db.rows(f"DROP FUNCTION {', '.join(row['signature'] for row in overloads)}")
