"""What the catalog holds of a network, beside its attributes and weights."""

from dataclasses import dataclass

from solid_pg.engine.attributes.base import Profile
from solid_pg.engine.catalog.records import Settings


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    kind = "network"
    lack = "network"
    procedure = "solid_train_aann"

    method: str
    dims: int
    hidden: int | None
    profiles: list[Profile]
    layout: str
    shape: str
    loss: float | None
    errors: list[float | None]
    mean_errors: list[float | None]
