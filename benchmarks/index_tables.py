"""The complete tables that the index is timed on."""

import numpy as np

from benchmarks import sentences
from benchmarks.database import Columns

WIDTHS = {"wide": (640, 384, 300), "narrow": (24,) * 7, "numbers": (1,) * 18}
LATENT = {"wide": 32, "narrow": 16, "numbers": 8}
SHAPES = (*WIDTHS, "text")
CLUSTERS = 100


def table(shape: str, rows: int) -> Columns:
    """Text embeddings, or attributes that each mix a clustered latent vector with a few own factors and noise."""
    if shape == "text":
        return sentences.packages(rows)
    rng, size = np.random.default_rng(0), LATENT[shape]
    latent = rng.normal(size=(CLUSTERS, size))[rng.integers(CLUSTERS, size=rows)] + rng.normal(size=(rows, size))
    latent /= np.sqrt(np.arange(1, size + 1))
    latent /= np.sqrt(latent.var(axis=0).sum())
    columns = {}
    for a, width in enumerate(WIDTHS[shape]):
        factors = np.hstack([latent, rng.normal(0, 0.1, (rows, min(width, 8)))], dtype=np.float32)
        values = 0.2 * rng.standard_normal((rows, width), dtype=np.float32)
        values += factors @ rng.standard_normal((factors.shape[1], width), dtype=np.float32)
        columns[f"a{a}"] = values
    return columns
