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
from .thinning import thinned

_MOST_SHOWN = 640**2  # pixels
_MOST_PER_TILE = 1500  # painted pixels
_MOST_TILES = 400  # of all cores together


class Painting(NamedTuple):
    stack: Stack
    labels: SparseMap  # in the scan's pixels


class _PaintedTile(NamedTuple):
    labels: Array  # the tile itself, by which a change to it is noticed
    features: Array  # (painted pixel, feature)
    values: Array  # (painted pixel,)


@dataclass(frozen=True, eq=False)
class PaintedClasses:
    window: Window  # in pixels that are `step` of the scan's wide
    step: int
    classes: Array
    doubt: Array
    suggestion: Suggestion  # in the scan's pixels
    is_by_network: bool

    def source(self, rows: slice, cols: slice) -> Array:
        """Return the classes in the scan's own pixels, and 0 outside the window."""
        down, across = (np.arange(span.start, span.stop) for span in (rows, cols))
        top = self.window.top * self.step
        left = self.window.left * self.step
        inside = Stroke(self.classes > 0, top, left, self.step).at(down, across)
        classes = self.classes.take((down - top) // self.step, 0, mode="clip")
        classes = classes.take((across - left) // self.step, 1, mode="clip")
        return np.asarray(classes * inside)


def shown_part(stack: Stack, view: Window) -> tuple[Window, int]:
    """Return the part to show, and a step that is coarse enough to answer at once.

    That is all of a core, and of a slide what is in view.
    """
    whole = Window.whole(stack.shape)
    shown = view.overlap(whole)
    if math.prod(whole.shape) <= _MOST_SHOWN or not min(shown.shape):
        shown = whole
    step = math.ceil(math.sqrt(math.prod(shown.shape) / _MOST_SHOWN))
    bottom = math.ceil(shown.bottom / step)
    right = math.ceil(shown.right / step)
    return Window(shown.top // step, shown.left // step, bottom, right), step


class Painter:
    """Keeps the features of the view and of the strokes, so that a new stroke costs only the fit."""

    def __init__(self, bank: FilterBank) -> None:
        self._bank = bank
        # The first fit loads much of torch, which should not hold up the first stroke.
        fit_linear(Examples(np.eye(2, dtype=np.float32), np.arange(2), np.arange(2)))
        self.classifier: Classifier | None = None
        self._examples: Examples | None = None
        self._view: tuple[object, Array] | None = None
        self._tiles: dict[tuple[Stack, tuple[int, int]], _PaintedTile] = {}

    def learn(self, paintings: Sequence[Painting], progress: Progress = silent) -> None:
        tiles_per_core = max(4, _MOST_TILES // max(1, len(paintings)))
        wanted = [
            (stack, key, labels)
            for stack, labels in paintings
            for key in thinned(sorted(labels.tiles), tiles_per_core)
        ]
        tiles = {}
        for done, (stack, key, labels) in enumerate(wanted):
            progress(done / len(wanted), "Learning")
            tile = self._tiles.get((stack, key))
            if tile is None or tile.labels is not labels.tiles[key]:
                tile = self._painted(stack, labels, key)
                self._tiles[stack, key] = tile  # it is kept even if this call is cancelled
            tiles[stack, key] = tile
        self._tiles = tiles
        self._examples = None
        self.classifier = None
        if tiles:
            _, features, values = zip(*tiles.values(), strict=True)
            places = np.repeat(np.arange(len(values)), [len(tile_values) for tile_values in values])
            self._examples = Examples(np.concatenate(features), np.concatenate(values), places)
            self.classifier = fit_linear(self._examples)

    def try_network(self, progress: Progress = silent) -> bool:
        """Return whether a network does better, in which case it has taken over."""
        if self._examples is None or self.classifier is None or self.classifier.network:
            return False
        network = better_network(self._examples, self.classifier, progress)
        self.classifier = network or self.classifier
        return network is not None

    def predict(self, painting: Painting, view: Window, progress: Progress = silent) -> PaintedClasses | None:
        """Return the classes of what is shown, if any are learned. `view` is in the scan's pixels."""
        window, step = shown_part(painting.stack, view)
        view_key = (painting.stack, window, step)
        if self._view is None or self._view[0] != view_key:
            self._view = (view_key, self._bank.features(painting.stack, window, step, progress))
        if self.classifier is None or self._examples is None:
            return None
        classes, doubt = self.classifier(self._view[1])
        rows, cols = (slice(span.start, span.stop, step) for span in window.slices(step))
        painted = np.zeros(classes.shape, bool)
        height, width = classes.shape
        strokes = painting.labels[rows, cols][:height, :width] > 0
        painted[: strokes.shape[0], : strokes.shape[1]] = strokes
        worth, row, col = best_place(classes, doubt, painted, Counter(self._examples.labels.tolist()), step)
        suggestion = Suggestion(worth, (window.top + row) * step, (window.left + col) * step)
        return PaintedClasses(window, step, classes, doubt, suggestion, self.classifier.network is not None)

    def _painted(self, stack: Stack, labels: SparseMap, key: tuple[int, int]) -> _PaintedTile:
        in_scan_pixels = Window(*(edge * labels.scale for edge in labels.window_of(key)))
        window = in_scan_pixels.overlap(Window.whole(stack.shape))
        features = self._bank.features(stack, window)
        values = labels.tiles[key][: window.shape[0], : window.shape[1]]
        chosen = np.flatnonzero((values > 0) & ~np.isnan(features[..., 0]))
        if len(chosen) > _MOST_PER_TILE:
            chosen = np.random.default_rng(0).choice(chosen, _MOST_PER_TILE, replace=False)
        by_pixel = features.reshape(-1, features.shape[-1])
        return _PaintedTile(labels.tiles[key], by_pixel[chosen], values.ravel()[chosen])
