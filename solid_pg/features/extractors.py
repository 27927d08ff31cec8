"""The extractors by name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from solid_pg.errors import SolidError
from solid_pg.features import color, texture
from solid_pg.features.image import Source, read

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Extractor:
    """Turns a picture from `image.read` into a vector of `width` elements, to be compared by Euclidean distance."""

    function: Callable[[Image.Image], ArrayLike]
    width: int

    def __call__(self, picture: Image.Image) -> Vector:
        return np.asarray(self.function(picture), dtype=np.float32)


EXTRACTORS = {
    "lbp": Extractor(texture.lbp, 59),
    "edge_histogram": Extractor(texture.edge_histogram, 80),
    "haralick": Extractor(texture.haralick, 13),
    "zernike": Extractor(texture.zernike, 25),
    "color_layout": Extractor(color.color_layout, 12),
    "scalable_color": Extractor(color.scalable_color, 64),
    "color_structure": Extractor(color.color_structure, 64),
    "texture_spectrum": Extractor(texture.texture_spectrum, 498),
    "color_histogram": Extractor(color.color_histogram, 216),
}


def find(name: str) -> Extractor:
    if name not in EXTRACTORS:
        raise SolidError(f'there is no extractor "{name}"', f"The extractors are {', '.join(EXTRACTORS)}.")
    return EXTRACTORS[name]


def extract(image: Source, name: str) -> Vector:
    """The feature vector of an image, given as a path or as a file's bytes. Its length depends only on `name`."""
    return find(name)(read(image))
