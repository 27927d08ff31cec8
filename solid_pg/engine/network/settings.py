"""What the catalog holds of a network, beside its attributes and weights."""

from dataclasses import dataclass, field

from solid_pg.engine.attributes.base import Profile
from solid_pg.engine.catalog.records import Settings

DEFAULT_NAME = "default"


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    kind = "network"
    lack = "network"
    procedure = "solid_train_aann"

    method: str
    dims: int
    hidden: int | None
    """0 is linear. None leaves the choice to held-out cells."""
    profiles: list[Profile]
    layout: str
    shape: str
    loss: float | None
    errors: list[float | None]
    mean_errors: list[float | None]
    crowded: list[int] = field(default_factory=list)
    """The positions of the attributes that have more labels than the network knows."""
