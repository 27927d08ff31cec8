"""The extension's procedures, by the names that `solid._call` takes."""

from typing import Any

from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import describe
from solid_pg.engine.distance import lifecycle as distance
from solid_pg.engine.index import build as index
from solid_pg.engine.join import jobs as joins
from solid_pg.engine.network import batches, training
from solid_pg.engine.operations import evaluation, fitting, maintenance, schema_changes, transfer


def run(db: Backend, job: str, options: dict[str, Any]) -> object:
    """The result, as JSON holds it."""
    if "relation" not in options:
        (schema_changes.after_alter if job == "after_alter" else schema_changes.after_drop)(db)
        return None
    relation = describe(db, options.pop("relation"))
    db.progress.subject = relation.label
    match job:
        case "cordis":
            return distance.cordis(db, relation, **options)
        case "export":
            return transfer.export(db, relation)
        case "evaluate":
            return evaluation.evaluate(db, relation, **options)
        case "create_index":
            index.create(db, relation, **options)
        case "fit":
            fitting.fit(db, relation, **options)
        case "import":
            transfer.restore(db, relation, options["document"], options["with_index"])
        case "maintain":
            maintenance.maintain(db, relation, options["force"])
        case "refresh":
            maintenance.refresh(db, relation, options["prefixes"])
        case "join":
            joins.join(db, relation, **options)
        case "duplicates":
            joins.find_duplicates(db, relation, **options)
        case "train":
            training.train(db, relation, **options)
        case "embed_table":
            batches.embed_table(db, relation, **options)
        case "impute_table":
            batches.impute_table(db, relation, **options)
        case _:
            raise ValueError(f"unknown job {job}")
    return None
