"""The extension's procedures, by the names that `solid._call` takes."""

from typing import Any

from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import describe
from solid_pg.engine.distance import lifecycle as distance
from solid_pg.engine.index import build as index
from solid_pg.engine.join import jobs as joins
from solid_pg.engine.network import jobs as networks
from solid_pg.engine.operations import evaluation, fitting, maintenance, schema_changes, transfer


def run(db: Backend, job: str, options: dict[str, Any]) -> object:
    """The result, as JSON holds it."""
    if "relation" not in options:
        (schema_changes.after_alter if job == "after_alter" else schema_changes.after_drop)(db)
        return None
    relation = describe(db, options.pop("relation"))
    match job:
        case "cordis":
            return distance.cordis(db, relation, **options)
        case "export":
            return transfer.export(db, relation)
        case "evaluate":
            return evaluation.evaluate(db, relation, **options)
        case "create_index":
            index.create(db, relation, options["sample_rows"], options["seed"], options["alone"])
        case "fit":
            fitting.fit(db, relation, **options)
        case "import":
            transfer.restore(db, relation, options["document"], options["with_index"])
        case "maintain":
            maintenance.maintain(db, relation, options["force"])
        case "refresh":
            maintenance.refresh(db, relation, options["prefixes"])
        case "join" | "duplicates":
            joins.run(db, job, relation, options)
        case _:
            networks.run(db, job, relation, options)
    return None
