import io
import json
import pickle

import numpy as np
import pytest

from solid_pg.methods.network.training import Network, train
from solid_pg.methods.space import Space
from solid_pg.methods.storage import dumps, loads

SPACE = Space((1, 3, 300), ("l2", "l1", "cosine"), (1.0, 2.0, 0.5))


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(40, 2)) @ rng.normal(size=(2, 304))).astype("f4")
    values[::3, 1:4] = np.nan
    return values


@pytest.fixture(scope="module")
def stored(X):
    return dumps(train(X, SPACE))


def rewritten(data, change=lambda header: None, save=np.savez, **replacements):
    arrays = dict(np.load(io.BytesIO(data))) | replacements
    header = json.loads(arrays["header"].tobytes())
    change(header)
    buffer = io.BytesIO()
    save(buffer, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return buffer.getvalue()


@pytest.mark.parametrize("kind", [{}, {"hidden": 4}, {"method": "paper", "hidden": 4}])
def test_round_trip(X, kind):
    network = train(X, SPACE, **kind)
    copy = loads(dumps(network), Network)
    assert (copy.space, copy.shape, copy.loss) == (SPACE, network.shape, network.loss)
    np.testing.assert_array_equal(copy.errors, network.errors)
    np.testing.assert_array_equal(copy.embed(X), network.embed(X))
    np.testing.assert_array_equal(copy.reconstruct(X)[0], network.reconstruct(X)[0])


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "shifted": lambda data: data[100:],
    "pickle": lambda data: pickle.dumps([1]),
    "object array": lambda data: rewritten(data, a0=np.array([{}])),
    "text array": lambda data: rewritten(data, a0=np.array(["x"])),
    "compressed": lambda data: rewritten(data, save=np.savez_compressed),
    "newer format": lambda data: rewritten(data, lambda header: header.update(format=99)),
    "unlisted class": lambda data: rewritten(data, lambda h: h["model"]["fields"]["space"].update({"class": "Fit"})),
    "wrong type": lambda data: rewritten(data, lambda header: header["model"]["fields"].update(errors="none")),
    "absent field": lambda data: rewritten(data, lambda header: header["model"]["fields"].pop("loss")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_malformed_bytes_are_refused(stored, damage):
    assert loads(rewritten(stored), Network).space == SPACE
    with pytest.raises(ValueError, match="malformed model"):
        loads(DAMAGE[damage](stored), Network)


def test_only_dataclasses_are_stored():
    with pytest.raises(TypeError, match="cannot store a dict"):
        dumps({})
