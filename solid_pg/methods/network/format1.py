"""Converts a network that 0.1.0 stored. It embeds every row as it did."""

import numpy as np

from solid_pg.methods.network.paper import ACTIVATIONS
from solid_pg.methods.network.prediction import NORMAL_QUANTILES
from solid_pg.methods.storage import Tree


def convert(tree: Tree) -> Tree:
    """For `storage.loads(payload, Network, 1, convert)`."""
    old = dict(tree["fields"])
    model, fence = old.pop("model"), old.pop("fence")
    if model["class"] == "Popov":
        model = _node("Popov", **model["fields"] | {"layers": _layers(model["fields"]["layers"])})
    else:
        model = _imputer(**model["fields"])
    return _node(
        "Network",
        **old,
        model=model,
        glitches=fence and _node("GlitchLimits", **fence["fields"]),
        rules=[],
        support=np.full(len(old["errors"]), np.inf),
    )


def _node(name: str, /, **fields: Tree) -> Tree:
    return {"class": name, "fields": fields}


def _layers(layers: Tree) -> Tree:
    return _node("Layers", **layers["fields"], activations=list(ACTIVATIONS[len(layers["fields"]["weights"])]))


def _mixture(linear: Tree) -> Tree:
    old = linear["fields"]
    return _node(
        "GaussianMixture",
        covariances=old["covariance"][None],
        centres=old["centres"][None],
        log_weights=old["log_shares"][None],
        sharpness=old["sharpness"],
    )


def _masked_network(base: Tree, layers: Tree, trust: float) -> Tree:
    """0.1.0's layers saw every coordinate and its mark, and corrected every one."""
    every, none = np.arange(len(base["fields"]["covariance"])), np.zeros(0, np.intp)
    encoder = _node(
        "Encoder",
        prefill=_mixture(base),
        plain=every,
        limit=np.inf,
        marked=every,
        ramped=none,
        ramps=np.zeros((2, 0), np.float32),
        label_counts=none,
    )
    heads = _node("Heads", regressed=every, bins=[], label_counts=none)
    return _node("MaskedNetwork", encoder=encoder, layers=_layers(layers), heads=heads)


def _imputer(reduction: Tree, linear: Tree, nonlinear: Tree, calibration: Tree, **rest: Tree) -> Tree:
    space = reduction["fields"]["space"]["fields"]
    kinds = list(zip(space["widths"], space["metrics"], strict=True))
    numbers = sum(width == 1 and metric != "category" for width, metric in kinds)
    trust = nonlinear["fields"]["trust"] if nonlinear else 0.0
    factors = calibration[[width == 1 and metric != "category" for width, metric in kinds]]
    experts = _node(
        "Experts",
        reduction=reduction,
        mixture=_mixture(linear),
        network=nonlinear and _masked_network(**nonlinear["fields"]),
        marginals=np.zeros((numbers, 1), np.float32),
        residuals=np.sqrt(factors)[:, None] * NORMAL_QUANTILES,
    )
    weights = np.tile(np.array([1 - trust, trust, 0], np.float32), (len(kinds), 1))
    blend = _node("Blend", mean_weights=weights, weights=weights, sharpness=np.ones(len(kinds), np.float32))
    return _node("Imputer", experts=experts, blend=blend, tables=[], calibration=calibration, **rest)
