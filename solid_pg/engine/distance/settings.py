"""What the catalog holds of a similarity model, beside its attributes."""

from dataclasses import dataclass

from solid_pg.engine.catalog.records import Settings


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    kind = "model"
    lack = "similarity model"
    procedure = "solid_fit"

    method: str
    cordis: str
    correlation: str
    threshold: float
    correlations: list[list[float]]
    factors: list[list[float]]
    """(attribute, missing attribute, factor), for the view solid.factors."""
    search_path: str | None = None
    """The one that a custom metric was fitted under."""
