"""Extractors of colour. Three follow MPEG-7, without its quantisation for transmission."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.fft import dctn

from solid_pg.features.histogram import shares

_ZIGZAG = np.array([0, 1, 8, 16, 9, 2])  # The first six of an 8x8 DCT's coefficients, in JPEG's order.

# MPEG-7's 64 cells of HMMD space: five bands of max - min, each split evenly by hue and by lightness.
_BAND_STARTS = (6, 20, 60, 110)
_HUES = np.array([1, 4, 4, 8, 8])
_LIGHTNESSES = np.array([8, 4, 4, 2, 1])
_FIRST_CELLS = np.cumsum(_HUES * _LIGHTNESSES) - _HUES * _LIGHTNESSES


def color_histogram(image: Image.Image) -> ArrayLike:
    """Shares of the 6x6x6 cells of the RGB cube."""
    return shares(_cells(image, (6, 6, 6)), 216)


def color_layout(image: Image.Image) -> ArrayLike:
    """The lowest frequencies of an 8x8 miniature: 6 of Y, 3 of Cb and 3 of Cr. The first of each is its mean."""
    miniature = np.asarray(image.resize((8, 8), Image.Resampling.BOX).convert("YCbCr")) / 255
    y, cb, cr = dctn(miniature, axes=(0, 1), norm="ortho").reshape(64, 3)[_ZIGZAG].T / 8
    return np.concatenate([y, cb[:3], cr[:3]])


def scalable_color(image: Image.Image) -> ArrayLike:
    """The 8x2x4 coarsest Haar coefficients of the square root of a 16x4x4 HSV histogram."""
    histogram = np.sqrt(shares(_cells(image.convert("HSV"), (16, 4, 4)), 256)).reshape(16, 4, 4)
    return np.ravel(np.einsum("hsv,ih,js,kv->ijk", histogram, _haar(16)[:8], _haar(4)[:2], _haar(4), optimize=True))


def color_structure(image: Image.Image) -> ArrayLike:
    """For each of 64 HMMD colours, the share of all 8x8 windows in which it occurs."""
    hue = np.asarray(image.convert("HSV").getchannel("H"), dtype=np.intp)
    channels = np.array(image.split(), dtype=np.intp)
    high, low = channels.max(axis=0), channels.min(axis=0)
    band = np.digitize(high - low, _BAND_STARTS)
    levels = _LIGHTNESSES[band]
    cells = _FIRST_CELLS[band] + hue * _HUES[band] // 256 * levels + (high + low) * levels // 512
    # With one bit per colour, three doublings each way gather a window's colours.
    seen = np.uint64(1) << cells.astype(np.uint64)
    for step in (1, 2, 4):
        seen = seen[step:] | seen[:-step]
        seen = seen[:, step:] | seen[:, :-step]
    return [np.count_nonzero(seen & np.uint64(1 << cell)) / seen.size for cell in range(64)]


def _cells(image: Image.Image, levels: tuple[int, int, int]) -> ArrayLike:
    """Each pixel's cell when its three channels are split evenly into `levels`."""
    channels = np.array(image.split(), dtype=np.intp)
    return np.asarray(np.ravel_multi_index(tuple(channels * np.reshape(levels, (3, 1, 1)) // 256), levels))


def _haar(size: int) -> NDArray[np.float64]:
    """The orthonormal Haar basis, coarsest row first. `size` is a power of two."""
    if size == 1:
        return np.ones((1, 1))
    return np.vstack([np.kron(_haar(size // 2), [1, 1]), np.kron(np.eye(size // 2), [1, -1])]) / math.sqrt(2)
