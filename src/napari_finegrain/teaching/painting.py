"""Learning from strokes on scans, with no model: the strokes of every core count together."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..core.sparse_map import SparseMap, Stroke
from ..core.windows import Window
from ..scan.stack import Stack
from .classifiers import Classifier, Examples, better_network, fit_linear
from .filter_bank import FilterBank
from .suggesting import Suggestion, best_place

_MOST_SHOWN = 640**2  # pixels
_MOST_PER_TILE = 1500
_MOST_TILES = 400  # of all cores together


class Painting(NamedTuple):
    stack: Stack
    labels: SparseMap  # in the scan's pixels


@dataclass(frozen=True, eq=False)
class PaintedClasses:
    window: Window  # in pixels that are `step` of the scan's wide
    step: int
    classes: Array
    doubt: Array
    suggestion: Suggestion  # in the scan's pixels
    is_by_network: bool

    def source(self, rows: slice, cols: slice) -> Array:
        """The classes in the scan's own pixels, and 0 outside the window."""
        down, across = (np.arange(span.start, span.stop) for span in (rows, cols))
        top = self.window.top * self.step
        left = self.window.left * self.step
        inside = Stroke(self.classes > 0, top, left, self.step).at(down, across)
        own = self.classes.take((down - top) // self.step, 0, mode="clip")
        return np.asarray(own.take((across - left) // self.step, 1, mode="clip") * inside)


def shown_part(stack: Stack, view: Window) -> tuple[Window, int]:
    """All of a core, and of a slide what is in view, coarsely enough to answer at once."""
    whole = Window.whole(stack.shape)
    view = (
        whole
        if math.prod(whole.shape) <= _MOST_SHOWN or not min(view.overlap(whole).shape)
        else view.overlap(whole)
    )
    step = math.ceil(math.sqrt(math.prod(view.shape) / _MOST_SHOWN))
    return Window(view.top // step, view.left // step, -(-view.bottom // step), -(-view.right // step)), step


class Painter:
    """Keeps the features of the view and of the strokes, so that a new stroke costs only the fit."""

    def __init__(self, bank: FilterBank) -> None:
        self._bank = bank
        # The first fit loads much of torch, which should not hold up the first stroke.
        fit_linear(Examples(np.eye(2, dtype=np.float32), np.arange(2), np.arange(2)))
        self.classifier: Classifier | None = None
        self._examples: Examples | None = None
        self._view: tuple[object, Array] | None = None
        self._tiles: dict[tuple[Stack, tuple[int, int]], tuple[Array, Array, Array]] = {}

    def learn(self, paintings: Sequence[Painting], progress: Progress = silent) -> None:
        each = max(4, _MOST_TILES // max(1, len(paintings)))
        wanted = [
            (stack, key, labels)
            for stack, labels in paintings
            for key in sorted(labels.tiles)[:: -(-len(labels.tiles) // each) or 1]
        ]
        tiles = {}
        for done, (stack, key, labels) in enumerate(wanted):
            progress(done / len(wanted), "Learning")
            known = self._tiles.get((stack, key))
            is_current = known is not None and known[0] is labels.tiles[key]
            self._tiles[stack, key] = tiles[stack, key] = (
                known if known and is_current else self._painted(stack, labels, key)
            )
        self._tiles = tiles
        self._examples = None
        self.classifier = None
        if tiles:
            _, features, values = zip(*tiles.values(), strict=True)
            places = np.repeat(np.arange(len(values)), [len(own) for own in values])
            self._examples = Examples(np.concatenate(features), np.concatenate(values), places)
            self.classifier = fit_linear(self._examples)

    def try_network(self, progress: Progress = silent) -> bool:
        """Whether it does better, and has taken over."""
        if self._examples is None or self.classifier is None or self.classifier.network:
            return False
        network = better_network(self._examples, self.classifier, progress)
        self.classifier = network or self.classifier
        return network is not None

    def predict(self, painting: Painting, view: Window, progress: Progress = silent) -> PaintedClasses | None:
        """`view` is in the scan's pixels."""
        window, step = shown_part(painting.stack, view)
        if self._view is None or self._view[0] != (painting.stack, window, step):
            self._view = (
                (painting.stack, window, step),
                self._bank.features(painting.stack, window, step, progress),
            )
        if self.classifier is None or self._examples is None:
            return None
        classes, doubt = self.classifier(self._view[1])
        rows, cols = (slice(span.start, span.stop, step) for span in window.slices(step))
        painted = np.zeros(classes.shape, bool)
        height, width = classes.shape
        own = painting.labels[rows, cols][:height, :width] > 0
        painted[: own.shape[0], : own.shape[1]] = own
        worth, row, col = best_place(classes, doubt, painted, Counter(self._examples.labels.tolist()), step)
        suggestion = Suggestion(worth, (window.top + row) * step, (window.left + col) * step)
        return PaintedClasses(window, step, classes, doubt, suggestion, self.classifier.network is not None)

    def _painted(self, stack: Stack, labels: SparseMap, key: tuple[int, int]) -> tuple[Array, Array, Array]:
        """A tile, and the features and values of its painted pixels."""
        window = Window(*(edge * labels.scale for edge in labels.window_of(key))).overlap(
            Window.whole(stack.shape)
        )
        features = self._bank.features(stack, window)
        values = labels.tiles[key][: window.shape[0], : window.shape[1]]
        chosen = np.flatnonzero((values > 0) & ~np.isnan(features[..., 0]))
        if len(chosen) > _MOST_PER_TILE:
            chosen = np.random.default_rng(0).choice(chosen, _MOST_PER_TILE, replace=False)
        return labels.tiles[key], features.reshape(-1, features.shape[-1])[chosen], values.ravel()[chosen]
