"""The networks' procedures, by the names that SQL calls them by."""

from typing import Any

from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.network import batches, training


def run(db: Backend, job: str, relation: Relation, options: dict[str, Any]) -> None:
    match job:
        case "train":
            training.train(db, relation, **options)
        case "embed_table":
            batches.embed_table(db, relation, options["target"], options["name"], options["columns"])
        case "impute_table":
            batches.impute_table(db, relation, **options)
        case _:
            raise ValueError(f"unknown job {job}")
