"""`geo`: a point of longitude and latitude, as a place on a sphere. The distance is the chord, in kilometres."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import Cells, Operand, Profile, op, when
from solid_pg.engine.attributes.projected import Projected
from solid_pg.engine.db.quoting import array
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

_RADIUS = 6371.0088  # the Earth's mean, in km
_RADIAN = math.pi / 180
# Some maps count longitude from 0 to 360.
_EARTH = "'(360,90),(-180,-90)'::pg_catalog.box"
# A tenth of a metre.
_DECIMALS = 6


def _radians(degrees: str, factor: float = 1.0) -> str:
    """A tiny angle becomes 0, because PostgreSQL raises an error when a product underflows."""
    return op(op(op(degrees, "+", 1e-40), "-", 1e-40), "*", factor * _RADIAN)


def _on_earth(x: Operand) -> str:
    return op(x.sql, "<@", _EARTH)


class Geo(Projected):
    kind = "geo"
    types = ("point",)
    metrics = ("geo",)
    geometry = "vector"
    expects = "A place is point(longitude, latitude), in degrees, with a latitude from -90 to 90."

    @property
    def declared_width(self) -> int:
        return 3

    def invalid(self, x: Operand) -> str:
        return f"(NOT {_on_earth(x)})"

    def has(self, x: Operand, helper: str) -> str:
        return f"({x.sql} IS NOT NULL AND {_on_earth(x)})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        """The haversine formula, without its arcsine."""
        east, north = (
            op(f"pg_catalog.sin{_radians(op(f'({t.sql})[{i}]', '-', f'({q.sql})[{i}]'), 0.5)}", "^", 2) for i in (0, 1)
        )
        t_cos, q_cos = (f"pg_catalog.cos{_radians(f'({x.sql})[1]')}" for x in (t, q))
        haversine = op(north, "+", op(op(t_cos, "*", q_cos), "*", east))
        return when(f"{_on_earth(t)} AND {_on_earth(q)}", op(f"pg_catalog.sqrt{haversine}", "*", 2 * _RADIUS))

    def mapped(self, x: Operand) -> str:
        longitude, latitude = (_radians(f"({x.sql})[{i}]") for i in (0, 1))
        across = op(f"pg_catalog.cos{latitude}", "*", _RADIUS)
        equatorial = [op(across, "*", f"pg_catalog.{name}{longitude}") for name in ("cos", "sin")]
        return when(_on_earth(x), array([*equatorial, op(f"pg_catalog.sin{latitude}", "*", _RADIUS)]))

    def profile(self, chunks: Iterable[Floats], texts: Iterable[str | None]) -> Profile:
        places = self._stacked(chunks)
        return {"offset": np.round(places.mean(axis=0), 1).tolist()} if len(places) else {}

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        x, y, z = self._unplaced(block, profile).T
        degrees = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round(_DECIMALS)
        return [f"({longitude},{latitude})" for longitude, latitude in degrees.T.tolist()]
