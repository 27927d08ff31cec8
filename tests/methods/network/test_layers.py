import numpy as np
import pytest

from solid_pg.methods.network.layers import Layers
from solid_pg.methods.network.paper import ACTIVATIONS, activations, descend, feed_back, loss_and_gradient

both_shapes = pytest.mark.parametrize("sizes", [(5, 2, 5), (5, 4, 2, 4, 5)])


def example(sizes):
    rng = np.random.default_rng(0)
    start = Layers.random(sizes, ACTIVATIONS[len(sizes) - 1], rng)
    layers = Layers(
        tuple(w.astype(float) for w in start.weights), tuple(rng.normal(size=n) for n in sizes[1:]), start.activations
    )
    return layers, np.where(rng.random((12, 5)) < 0.3, np.nan, rng.normal(size=(12, 5)))


@both_shapes
def test_gradient_matches_finite_differences(sizes):
    layers, X = example(sizes)
    for parameter, gradient in zip(layers.parameters, loss_and_gradient(layers, X)[1], strict=True):
        for index in np.ndindex(parameter.shape):
            losses = []
            for step in (1e-6, -2e-6):
                parameter[index] += step
                losses.append(loss_and_gradient(layers, X)[0])
            parameter[index] += 1e-6
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-7)


@both_shapes
def test_loss_counts_present_cells_only(sizes):
    layers, X = example(sizes)
    expected = np.nanmean((layers.forward(np.nan_to_num(X))[-1] - X) ** 2)
    assert loss_and_gradient(layers, X)[0] == pytest.approx(expected)


@both_shapes
def test_a_missing_cell_has_no_effect_on_loss_or_gradient(sizes):
    layers, X = example(sizes)
    X[:, 3] = np.nan
    loss, gradients = loss_and_gradient(layers, X)
    depth = len(layers.weights)
    assert not gradients[0][3].any()
    assert not gradients[depth - 1][:, 3].any()
    assert gradients[-1][3] == 0

    layers.weights[0][3] += 100
    layers.weights[-1][:, 3] -= 100
    X = np.vstack([X, np.full(5, np.nan)])
    changed_loss, changed_gradients = loss_and_gradient(layers, X)
    assert changed_loss == pytest.approx(loss)
    for before, after in zip(gradients, changed_gradients, strict=True):
        np.testing.assert_allclose(after, before)


def test_descent_from_random_weights_finds_the_principal_plane():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(100, 5)) * [3, 2, 0.5, 0.3, 0.1]) @ np.linalg.qr(rng.normal(size=(5, 5)))[0]
    X = (X - X.mean(axis=0)).astype("f4")
    layers = descend(Layers.random((5, 2, 5), ACTIVATIONS[2], rng), X, 0.02, rng, lambda progress: None)
    plane = np.linalg.svd(X)[2][:2]
    np.testing.assert_allclose(layers.forward(X)[-1], X @ plane.T @ plane, atol=0.01)


def test_feedback_converges_on_the_point_that_agrees_with_the_present_inputs():
    axis = np.full((3, 1), 3**-0.5)
    layers = Layers((axis, axis.T), (np.zeros(1), np.zeros(3)), ACTIVATIONS[2])
    row = np.array([[3, 3, np.nan]])
    assert activations(layers, row)[-1][0, 2] == pytest.approx(2)
    assert feed_back(layers, row, np.array([[-9] * 3, [9] * 3]))[0, 2] == pytest.approx(3)
