"""Generates a table's `solid_embed`, `solid_impute` and `solid_estimate`."""

from collections.abc import Sequence

from solid_pg.engine.attributes.base import Attribute, Coded
from solid_pg.engine.attributes.packing import operands
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.functions import Functions, drop_public
from solid_pg.engine.db.quoting import literal
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.network.settings import DEFAULT_NAME, NetworkSettings

PUBLIC = ("solid_embed", "solid_impute", "solid_estimate")
_ESTIMATES = "TABLE (attribute text, value text, low float8, high float8, probability float8)"


def write_merge(functions: Functions, name: str, attributes: Sequence[Attribute]) -> None:
    """A function that puts back, among a row's fills, what Python could not see of its present values.

    The fills are keyed by column name. It reads those from the catalog, and so follows renames.
    """
    changes = "".join(
        f" || jsonb_strip_nulls(jsonb_build_object(u.columns[{i}], CASE WHEN $2 ? u.columns[{i}] "
        f"THEN ({attribute.merged(given.sql, f'$2 ->> u.columns[{i}]')})::text END))"
        for i, (attribute, given) in enumerate(zip(attributes, operands(attributes, "($1)"), strict=True), 1)
        if isinstance(attribute, Coded) and attribute.lossy
    )
    part = f"u.relation = {functions.relation.regclass} AND u.kind = 'network' AND u.name = {literal(name)}"
    result, labels = "fills", "STABLE"
    if changes:
        result, labels = f"(SELECT $2{changes} FROM solid._usable u WHERE {part})", "STABLE SET extra_float_digits = 1"
    functions.sql("merge", [f"t {functions.relation.sql}", "fills jsonb"], "jsonb", result, labels)


def write_overloads(db: Backend, relation: Relation) -> None:
    """One set of overloads serves all of a table's networks."""
    parts = catalog.read(db, relation.oid, NetworkSettings, whole=False)
    if not parts:
        drop_public(db, relation, catalog.public_schema(db), PUBLIC)
        return
    networks = [(part, catalog.functions(db, relation, part.prefix)) for part in parts]

    def answer(function: str, *options: str) -> str:
        """Python's answer for the named network. Python also raises the error for an unknown name."""

        def call(*arguments: str) -> str:
            return f"solid._checked(solid.{function}({', '.join((relation.regclass, '$2', *arguments, *options))}))"

        cases = (
            f"WHEN {literal(part.name)} THEN {call(literal(part.settings.layout), writer.private('pack') + '($1)')}"
            for part, writer in networks
        )
        return f"CASE $2 {' '.join(cases)} ELSE {call(literal(''), 'NULL')} END"

    def filled(fills: str) -> str:
        """The row, with the fills that the named network gave."""
        cases = (f"WHEN {literal(part.name)} THEN {writer.private('merge')}($1, {fills})" for part, writer in networks)
        return f"jsonb_populate_record($1, CASE $2 {' '.join(cases)} ELSE {fills} END)"

    public = networks[0][1].public
    row, name = f"t {relation.sql}", f"name text DEFAULT {literal(DEFAULT_NAME)}"
    vector = f"{relation.vector_schema}.vector"
    public("solid_embed", [row, name], vector, f"({answer('_embed')})::{vector}", "A row's place on a map.", "STABLE")
    # 0.1.0's signature stays, since views may depend on it. A default for `everywhere` would be ambiguous beside it.
    for parameters, options in (([row, name], ()), ([row, "name text", "everywhere boolean"], ("$3",))):
        result = filled(answer("_impute", *options))
        public("solid_impute", parameters, relation.sql, result, "A row with its gaps filled.", "STABLE")
    # The values are read from the filled row, so that they are exactly those of solid_impute.
    estimates = f"""
SELECT e.attribute, CASE WHEN NOT e.filled THEN NULL
                         WHEN jsonb_typeof(f.cells -> e.attribute) = 'array'
                         THEN translate(f.cells ->> e.attribute, '[] ', '{{}}')
                         ELSE f.cells ->> e.attribute END, e.low, e.high, e.probability
FROM (SELECT {answer("_estimate", "$3")} OFFSET 0) a(answer),
     LATERAL (SELECT to_jsonb({filled("a.answer -> 'fills'")}) OFFSET 0) f(cells),
     jsonb_to_recordset(a.answer -> 'gaps')
         e(attribute text, filled boolean, low float8, high float8, probability float8)"""
    public(
        "solid_estimate",
        [row, name, "everywhere boolean DEFAULT false"],
        _ESTIMATES,
        estimates,
        "The fill of each gap in a row, and how sure it is.",
        "STABLE ROWS 5 SET extra_float_digits = 1",
    )
