"""Each file holds a network that 0.1.0 stored, some rows, and the embeddings that it gave them."""

from pathlib import Path

import numpy as np
import pytest

from solid_pg.methods import storage
from solid_pg.methods.network.draws import draw
from solid_pg.methods.network.filling import estimate
from solid_pg.methods.network.format1 import convert
from solid_pg.methods.network.training import Network


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("format1").iterdir()), ids=lambda path: path.stem)
def test_a_converted_network_embeds_as_before_and_gives_estimates(path):
    with np.load(path) as old:
        payload, rows, codes = old["payload"].tobytes(), old["rows"], old["codes"]
    network = storage.loads(storage.dumps(storage.loads(payload, Network, 1, convert)), Network)
    np.testing.assert_allclose(network.embed(rows), codes, rtol=1e-5, atol=1e-5)
    found, gaps = estimate(network, rows), np.isnan(rows[:, :3])
    assert (found.low[:, :3] < found.filled[:, :3])[gaps].all()
    assert (found.filled[:, :3] < found.high[:, :3])[gaps].all()
    assert np.isfinite(draw(network, rows, [0])).all()
