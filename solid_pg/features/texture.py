"""Extractors of texture and shape. They see only the grey levels."""

from functools import cache

import mahotas.features
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps
from skimage.feature import local_binary_pattern

from solid_pg.features.histogram import shares

# Over the four cells of a block: vertical, horizontal, 45 degrees, 135 degrees, no direction.
_EDGE_FILTERS = np.array(
    [[1, -1, 1, -1], [1, 1, -1, -1], [2**0.5, 0, 0, -(2**0.5)], [0, 2**0.5, -(2**0.5), 0], [2, -2, -2, 2]]
)
_EDGE_THRESHOLD = 11  # MPEG-7's.

# What each Haralick statistic can reach with 32 grey levels. Unscaled, the variances would decide every distance.
_HARALICK_BOUNDS = np.array([1, 31**2, 1, 31**2 / 4, 1, 62, 31**2, 6, 10, 31**2 / 4, 5, 1, 1])

_ZERNIKE_SIDE = 96  # Moments to degree 8 see no finer detail, and their cost grows with the area.
_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def lbp(image: Image.Image) -> ArrayLike:
    """Shares of the 58 uniform local binary patterns of 8 neighbours, and of all the others together."""
    patterns = local_binary_pattern(_grey(image), 8, 1, "nri_uniform")  # type: ignore[no-untyped-call]
    return shares(patterns[1:-1, 1:-1], 59)


def edge_histogram(image: Image.Image) -> ArrayLike:
    """For each of 4x4 regions, row by row, the share of its 64 blocks that hold each of five kinds of edge."""
    cells = np.asarray(image.convert("L").resize((64, 64), Image.Resampling.BOX))
    # Axes: region, block and cell down, then the same across.
    blocks = cells.reshape(4, 8, 2, 4, 8, 2).transpose(0, 3, 1, 4, 2, 5).reshape(16, 64, 4)
    strength = np.abs(blocks @ _EDGE_FILTERS.T)
    kinds = np.where(strength.max(axis=2) >= _EDGE_THRESHOLD, strength.argmax(axis=2), 5)
    return np.concatenate([shares(region, 6)[:5] for region in kinds])


def haralick(image: Image.Image) -> ArrayLike:
    """Haralick's 13 co-occurrence statistics, averaged over four directions, each within -1 to 1."""
    statistics = mahotas.features.haralick(_grey(image) // 8, return_mean=True, use_x_minus_y_variance=True)
    return np.asarray(statistics / _HARALICK_BOUNDS)


def zernike(image: Image.Image) -> ArrayLike:
    """Magnitudes of the 25 Zernike moments up to degree 8, of whatever differs from the border's grey."""
    grey = _grey(ImageOps.contain(image, (_ZERNIKE_SIDE, _ZERNIKE_SIDE), Image.Resampling.BILINEAR))
    background = np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
    figure = np.abs(grey - background)
    if not figure.any():
        return np.zeros(25)
    return np.asarray(mahotas.features.zernike_moments(figure, _ZERNIKE_SIDE / 2, degree=8))


def texture_spectrum(image: Image.Image) -> ArrayLike:
    """Shares of He and Wang's texture units: each of a pixel's 8 neighbours is darker, equal or brighter."""
    grey = _grey(image).astype(np.int16)
    centre = grey[1:-1, 1:-1]
    height, width = centre.shape
    units = np.zeros_like(centre)
    for y, x in _RING:
        units = units * 3 + np.sign(grey[y : y + height, x : x + width] - centre) + 1
    return shares(_unit_classes()[units], 498)


@cache
def _unit_classes() -> NDArray[np.intp]:
    """Number the 6,561 texture units so that turned and mirrored ones are the same, which leaves 498."""
    powers = 3 ** np.arange(8)
    digits = np.arange(3**8)[:, None] // powers % 3
    variants = [np.roll(ring, turn, axis=1) @ powers for ring in (digits, digits[:, ::-1]) for turn in range(8)]
    return np.unique(np.min(variants, axis=0), return_inverse=True)[1]


def _grey(image: Image.Image) -> NDArray[np.uint8]:
    return np.array(image.convert("L"))
