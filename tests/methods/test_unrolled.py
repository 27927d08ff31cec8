from dataclasses import replace

import numpy as np
import pytest

from solid_pg.methods.linear import Linear
from solid_pg.methods.network import train
from solid_pg.methods.space import Space
from solid_pg.methods.unrolled import Unrolled, unroll


@pytest.mark.parametrize("centres", [1, 5])
@pytest.mark.parametrize("ragged", [False, True])
def test_unrolling_changes_no_result(centres, ragged):
    rng = np.random.default_rng(0)
    space = Space((4, 3, 1), ("l2",) * 3, (1,) * 3)
    X = rng.normal(size=(60, 8)).astype(np.float32)
    network = train(X, space)
    linear = Linear(np.cov(rng.normal(size=(8, 20))), rng.normal(size=(centres, 8)), np.zeros(centres), 0.5)
    network = replace(network, model=replace(network.model, linear=linear))
    X[np.repeat(rng.random((60, 3)) < 0.5, space.widths, axis=1)] = np.nan
    if ragged:
        X[:, 1] = np.nan
    fast = unroll(network)
    assert isinstance(fast.model.linear, Unrolled)
    for found, expected in zip(fast.reconstruct(X), network.reconstruct(X), strict=True):
        assert found == pytest.approx(expected, abs=1e-4)
