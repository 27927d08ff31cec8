"""Trains the five-layer network to predict present cells that are hidden from it at random."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.heldout import hiding_units
from solid_pg.methods.network.histograms import Bins
from solid_pg.methods.network.layers import Adam, Layers
from solid_pg.methods.network.masked import RAMP_HEIGHT, Encoder, Heads, MaskedNetwork, Rows
from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.network.model_selection import work
from solid_pg.methods.space import Space, Tick

# Chosen by the error of fills on six real tables of 300 to 2,000 rows, where nearby values did about as well.
_RATE = 3e-3
_DECAY = 11  # over the root of the rows, since more rows need less regularisation
_DROPOUT = 20 / 256  # in 256ths, since one random byte decides each unit
_HIDDEN_SHARES = (0.05, 0.55)
_FREE_LOGITS = 0.3  # how fast a single bin learns, beside a number's location and spread
_RESOLUTION = 24  # bins for a number, and ramps
_EPOCHS = (100, 300)

_SPARSE_ROWS = 0.03  # these lose most or all of their cells, as a query may
_BATCH = 128  # a row costs a quarter more in batches of 64, and little less in larger ones
_WORK = 8e10  # multiplications in forward passes, which bounds training at a few seconds
_STAGES = 16  # the held-out loss is checked after each
_PATIENCE = 3  # stages without a gain before training stops; the loss is too noisy for one
_PROBATION = 4  # stages, after which layers that will help at all already do
_AVERAGED_STEPS = 4  # between updates of the average, each of which passes over all weights
_CHUNK_CELLS = 1_000_000  # 4 MB of inputs, encoded at once
_INPUT_LIMIT = 5.0  # standard deviations; the ramps tell larger values apart by rank


class Examples(NamedTuple):
    inputs: Array
    corrections: Array  # (rows, regressed coordinates), NaN unless hidden
    classes: Array  # (rows, softmaxes), -1 unless hidden


@dataclass(frozen=True)
class Objective:
    """Cross entropy for numbers and labels, and squared error for vectors.

    Beside a free logit for each bin, a number has two outputs that tilt and bend all its logits. They move the
    distribution's location and spread as a whole, which takes far fewer rows to learn.
    """

    space: Space  # of the inner rows
    encoder: Encoder
    heads: Heads
    shapes: Array  # (2 * numbers, outputs)
    gains: Array  # (outputs,)

    def examples(self, rows: Rows, hidden: Mask) -> Examples:
        inputs, filled = self.encoder.encode(hide(rows, hidden, self.space))
        truth = np.where(hidden, rows.inner, np.float32(np.nan))
        numbers = truth[:, self.space.starts[self.space.numbers]].T
        bins = [bins.index(column) for bins, column in zip(self.heads.bins, numbers, strict=True)]
        labels = np.where(hidden[:, self.space.starts[self.space.labels]], rows.labels, -1)
        return Examples(inputs, (truth - filled)[:, self.heads.regressed], np.column_stack([*bins, labels]))

    def outputs(self, raw: Array) -> Array:
        """Linear, so it also turns the last layer's parameters into those that give the outputs directly."""
        outputs = raw[..., len(self.gains) :] @ self.shapes
        outputs += raw[..., : len(self.gains)] * self.gains
        return np.asarray(outputs)

    def loss_and_delta(self, raw: Array, examples: Examples) -> tuple[float, Array]:
        """The summed loss, and its gradient by the last layer's outputs."""
        outputs, regressed = self.outputs(raw), len(self.heads.regressed)
        known = examples.classes >= 0
        probabilities = self.heads.probabilities(outputs, known.astype(np.float32))
        row, head = np.nonzero(known)
        places = row, self.heads.starts[head] + examples.classes[row, head]
        loss = -np.log(probabilities[places]).sum()
        probabilities[places] -= 1
        delta = probabilities
        if regressed:
            errors = np.where(np.isnan(examples.corrections), 0, outputs[:, :regressed] - examples.corrections)
            # Each vector counts like one number, whatever its width.
            weighted = errors * (2 / np.repeat(self.space.widths, self.space.widths)[self.heads.regressed]).astype("f4")
            loss += 0.5 * np.vdot(weighted, errors)
            delta = np.hstack([weighted, delta])
        return float(loss), np.hstack([delta * self.gains, delta @ self.shapes.T])

    def network(self, layers: Layers) -> MaskedNetwork:
        weights, biases = ((*part[:-1], self.outputs(part[-1])) for part in (layers.weights, layers.biases))
        return MaskedNetwork(self.encoder, replace(layers, weights=weights, biases=biases).copy(), self.heads)


def hide(rows: Rows, hidden: Mask, space: Space) -> Rows:
    """`rows` without the `hidden` cells of the first ones."""
    hidden = np.pad(hidden, ((0, len(rows.inner) - len(hidden)), (0, 0)))
    labels = np.where(hidden[:, space.starts[space.labels]], -1, rows.labels)
    return Rows(np.where(hidden, np.float32(np.nan), rows.inner), labels)


def objective(space: Space, marginals: Array, label_counts: Array, linear: GaussianMixture) -> Objective:
    """Lays out the inputs and outputs. `marginals` holds the numbers' order statistics."""
    numbers = space.starts[space.numbers]
    kinds = np.zeros(len(space.widths), np.intp)
    kinds[space.numbers], kinds[space.labels] = 1, 2
    kinds = kinds.repeat(space.widths)
    vectors = np.flatnonzero(kinds == 0)
    # The more numbers there are, the coarser each is, which bounds the layers' size.
    count = int(np.clip(_RESOLUTION**2 // max(len(numbers), 1), 6, _RESOLUTION))
    knots = [np.unique(values[np.linspace(0, len(values) - 1, count + 1).astype(int)]) for values in marginals]
    lows, highs = (np.concatenate([[], *(k[part] for k in knots)]) for part in (slice(-1), slice(1, None)))
    encoder = Encoder(
        linear if len(vectors) else None,
        np.flatnonzero(kinds < 2),
        _INPUT_LIMIT,
        space.starts,
        numbers.repeat([len(k) - 1 for k in knots]),
        np.stack([(lows + highs) / 2, 2 * RAMP_HEIGHT / (highs - lows)]).astype(np.float32),
        label_counts,
    )
    heads = Heads(vectors, tuple(Bins.cut(values, count) for values in marginals), label_counts)
    shapes = np.zeros((len(numbers), 2, len(vectors) + heads.sizes.sum()), np.float32)
    gains = np.ones(shapes.shape[2], np.float32)
    for shape, bins, start in zip(shapes, heads.bins, len(vectors) + heads.starts, strict=False):
        scores = 0.6 * np.log(bins.ranks / (1 - bins.ranks))  # close to the normal scores
        shape[:, start : start + len(bins)] = scores, (1 - scores**2) / 2
        gains[start : start + len(bins)] = _FREE_LOGITS
    return Objective(space, encoder, heads, shapes.reshape(-1, len(gains)), gains)


class Trainer:
    """Holds the layers in training and a running average of them, which is what predicts."""

    def __init__(self, goal: Objective, rows: Rows, width: int | None, rng: np.random.Generator, tick: Tick) -> None:
        self._goal, self._rng, self._tick = goal, rng, tick
        self._units = hiding_units(np.isnan(rows.inner), goal.space)
        count, sample = len(rows.inner), rows.take(slice(2_000))
        inputs, _, classes = goal.examples(sample, np.ones(sample.inner.shape, np.bool_))
        # Wider layers pay as there are more rows to learn from.
        width = width or int(np.clip(32 * round(count**0.5 / 7.5), 32, 256))
        sizes = (inputs.shape[1], width, -(-width // 2), width, len(goal.gains) + len(goal.shapes))
        self._layers = Layers.random(sizes, ("relu", "linear", "relu", "linear"), rng)
        # Training starts from each attribute's own distribution.
        self._layers.weights[-1][:] = 0
        counts = np.bincount((classes + goal.heads.starts)[classes >= 0], minlength=goal.heads.sizes.sum()) + 0.5
        logits = slice(len(goal.heads.regressed), len(goal.gains))
        self._layers.biases[-1][logits] = np.log(counts * len(counts) / counts.sum()) / goal.gains[logits]
        self._average = self._layers.copy()
        self._optimiser = Adam(self._layers.parameters, _DECAY / max(count, 300) ** 0.5)
        self._chunk = _BATCH * max(_CHUNK_CELLS // (_BATCH * sizes[0]), 1)
        # In multiplications for one row. The work on each output, such as its exponential, is worth about 100.
        cost = sum(weight.size for weight in self._layers.weights) + 3 * goal.shapes.size // 2 + 100 * sizes[-1]
        if goal.encoder.prefill:
            shown = hide(sample, self._hidden(len(sample.inner)), goal.space).inner
            cost += int(8 * work(shown) / len(shown))
        examples = min(_WORK / cost, count * np.clip(count / 3, *_EPOCHS))
        self._steps = max(int(examples / (_BATCH * _STAGES)), _AVERAGED_STEPS)
        self._stages = self._best_stage = 0

    def _hidden(self, count: int) -> Mask:
        """Each row loses a share of its own, so that the layers learn from few gaps and from many."""
        units = self._units[-1] + 1
        shares = self._rng.uniform(*_HIDDEN_SHARES, (count, 1)).clip(1 / (units + 2))
        shares[self._rng.random(count) < _SPARSE_ROWS] += 1 - np.mean(_HIDDEN_SHARES)
        return np.asarray((self._rng.random((count, units), np.float32) < shares).take(self._units, axis=1))

    def _batches(self, rows: Rows) -> Iterator[Examples]:
        total = self._steps * _BATCH
        order = np.concatenate([self._rng.permutation(len(rows.inner)) for _ in range(total // len(rows.inner) + 1)])
        for start in range(0, total, self._chunk):
            chunk = rows.take(order[start : min(start + self._chunk, total)])
            examples = self._goal.examples(chunk, self._hidden(len(chunk.inner)))
            for first in range(0, len(chunk.inner), _BATCH):
                yield Examples(*(part[first : first + _BATCH] for part in examples))

    def _drop(self, values: Array) -> None:
        kept = np.frombuffer(self._rng.bytes(values.size), np.uint8).reshape(values.shape) >= 256 * _DROPOUT
        values *= kept
        values *= 1 / (1 - _DROPOUT)

    def _stage(self, rows: Rows) -> None:
        self._stages += 1
        for step, batch in enumerate(self._batches(rows)):
            values = self._layers.forward(batch.inputs, dropout=self._drop)
            delta = self._goal.loss_and_delta(values[-1], batch)[1]
            self._optimiser.step(self._layers.backward(values, delta), _RATE)
            if step % _AVERAGED_STEPS == 0:
                self._tick(f"learning to estimate gaps, round {self._stages}")
                # The average spans half a stage at first, and more as learning slows.
                share = min(2 * _AVERAGED_STEPS / (self._steps * self._stages**0.5), 1)
                for average, parameter in zip(self._average.parameters, self._layers.parameters, strict=True):
                    average += share * (parameter - average)

    def fit(self, rows: Rows, hidden: Mask, helps: Callable[[MaskedNetwork], bool]) -> MaskedNetwork:
        """Trains without the `hidden` cells of the first rows, while their loss falls and the result `helps`."""
        check = self._goal.examples(rows.take(slice(len(hidden))), hidden)
        shown = hide(rows, hidden, self._goal.space)
        losses: list[float] = []
        while len(losses) < _STAGES and (not losses or len(losses) - np.argmin(losses) <= _PATIENCE):
            self._stage(shown)
            losses.append(self._goal.loss_and_delta(self._average.forward(check.inputs)[-1], check)[0])
            if losses[-1] <= min(losses):
                best = self._average.copy()
            if len(losses) == _PROBATION and not helps(self._goal.network(best)):
                break
        self._best_stage = int(np.argmin(losses)) + 1
        for kept in (self._layers, self._average):
            for parameter, value in zip(kept.parameters, best.parameters, strict=True):
                parameter[:] = value
        return self._goal.network(best)

    def finish(self, rows: Rows) -> MaskedNetwork:
        """Goes on for a quarter as long again, on all cells."""
        self._stages = self._best_stage
        for _ in range(-(-self._best_stage // 4)):
            self._stage(rows)
        return self._goal.network(self._average)
