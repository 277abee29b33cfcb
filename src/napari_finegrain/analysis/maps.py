"""The slow step, done once for a stack: classes, features, EU, AU, DRUE and the alarm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from ..alarm.missing import missing_windows
from ..alarm.verdict import FLAGGED, Verdict
from ..core.arrays import Array, block_mean, pooled, winner
from ..core.progress import Progress, part, silent
from ..core.scratch import release, scratch
from ..core.windows import Window
from ..model.trained import Model
from ..networks.drue import EXTRA_REACH
from ..networks.feature_map import FeatureMap
from ..networks.inference import (
    Segmented,
    features_from,
    pooled_features,
    segment,
    with_context,
)
from ..networks.parallel import for_each
from ..networks.runtime import Runtime, choose_runtime, computing_on, within_memory
from ..networks.unet import FEATURES
from ..scan.stack import Stack
from ..scan.survey import Survey, load_survey
from ..uncertainty.distances import in_cached_parts
from .checks import check_survey
from .inputs import find_tissue, levelled_for, survey_input
from .rescanned import no_pieces, segment_rescan


@dataclass(frozen=True, eq=False)
class Analysis:
    """Maps on the LI grid, which may live on disk. Off the tissue, classes are 0 and scores NaN."""

    model: Model
    survey: Survey
    runtime: Runtime
    tissue: Array
    classes: Array  # the values of the model's classes
    eu: Array
    au: Array
    drue: Array
    # For a survey in the LI mode, what the features are made from, which is half their size.
    kept: FeatureMap  # read them with `features_at`
    probabilities: Array  # (class, row, col) on the survey's own grid, half precision
    verdict: Verdict

    @property
    def shape(self) -> tuple[int, int]:
        return self.survey.grid.shape

    @property
    def is_richest(self) -> bool:
        """Return whether the survey already holds HI."""
        return self.survey.start == len(self.model.modes) - 1

    @cached_property
    def flagged(self) -> Array:
        """Return the tissue on which the alarm was raised."""
        return np.asarray(self.verdict.where == FLAGGED)

    def features_at(self, rows: slice, cols: slice, where: Array) -> torch.Tensor:
        """Return (pixel, feature) float32 on the device, for a mask over these rows and columns."""
        return torch.cat(list(self.feature_parts(rows, cols, where)))

    def feature_parts(self, rows: slice, cols: slice, where: Array) -> Iterator[torch.Tensor]:
        """Yield the pixels of `features_at`, as many at a time as stay in the processor's cache."""
        network = self.model.segmenters[0].network
        for kept in in_cached_parts(self.kept.at(rows, cols, where)):
            yield kept.float() if self.survey.start else features_from(kept, network, self.runtime)

    def release(self) -> None:
        self.kept.release()
        release(self.probabilities)

    def li_probabilities(self, window: Window, step: int = 1) -> Array:
        """Return the (class, row, col) probabilities of every `step`th row and column."""
        scale = self.survey.scale
        probabilities = self.probabilities[:, *window.slices(scale)]
        if scale == 1:
            return to_float32(probabilities[:, ::step, ::step])
        return block_mean(to_float32(probabilities), scale)[:, ::step, ::step]


def to_float32(half: Array) -> Array:
    return torch.from_numpy(half).float().numpy()  # NumPy converts half precision ten times as slowly


def eu_of(model: Model, mode: int, segmented: Segmented) -> Array:
    return segmented.eu(model.segmenter(mode).eu_distance)


def rescan_tile(model: Model, mode: int, side: int) -> int:
    """Return a tile's side in LI pixels, from its side in the pixels of this mode's network."""
    return model.rescan_networks.tile_side(model.modes[mode], side)


def run_analysis(
    model: Model,
    survey: Survey,
    runtime: Runtime,
    *,
    tissue: Array | None = None,
    drue: bool = True,
    tile: int | None = None,
    progress: Progress = silent,
    on_start: Callable[[Analysis], None] | None = None,
) -> Analysis:
    """Return the analysis. `on_start` gets it while it is still being filled, so that it can be watched.

    Without `drue`, that map is NaN and there is no alarm.
    """
    shape = survey.grid.shape
    scale = survey.scale
    start = survey.start
    survey = levelled_for(model, survey)
    tissue = find_tissue(model, survey, runtime=runtime) if tissue is None else tissue & survey.measured
    missing = missing_windows(survey.blank, tissue)
    for window in missing:
        tissue[window.slices()] = False
    analysis = Analysis(
        model,
        survey,
        runtime,
        tissue,
        classes=np.zeros(shape, model.class_values.dtype),
        eu=np.full(shape, np.nan, np.float32),
        au=np.full(shape, np.nan, np.float32),
        drue=np.full(shape, np.nan, np.float32),
        kept=FeatureMap(runtime, shape, FEATURES if start else model.segmenters[0].network.widths[0]),
        probabilities=scratch((len(model.classes), shape[0] * scale, shape[1] * scale), np.float16),
        verdict=Verdict(np.zeros(shape, np.uint8)),
    )
    li_eu = np.zeros(shape, np.float32) if start else analysis.eu
    if on_start:
        on_start(analysis)

    def put(target: Array, window: Window, values: Array) -> None:
        np.copyto(target[window.slices()], values, where=tissue[window.slices()])

    def keep(window: Window, mode: int, segmented: Segmented) -> None:
        stored = torch.from_numpy(analysis.probabilities[:, *window.slices(scale)])
        probabilities = segmented.probabilities
        if probabilities.shape != stored.shape:
            _, height, width = stored.shape
            probabilities = functional.adaptive_avg_pool2d(probabilities.cpu(), (height, width))
        stored.copy_(probabilities)
        kept = pooled_features(segmented.raw_features, window.shape) if mode else segmented.stem
        assert kept is not None
        analysis.kept.put(window, kept)
        put(analysis.classes, window, model.class_values[winner(analysis.li_probabilities(window))])
        put(analysis.eu, window, pooled(eu_of(model, mode, segmented), window.shape))
        put(analysis.au, window, pooled(segmented.au.cpu().numpy(), window.shape))

    def in_li(window: Window) -> None:
        network = model.segmenters[0].network
        outer = with_context(window, shape, network, 1, EXTRA_REACH if drue else 0)
        image = survey_input(model, survey, outer, runtime)
        inner = window.inside(outer).slices()
        segmented = segment(network, image, runtime, inner, model.decoders if drue else None)
        if segmented.drue is not None:
            put(analysis.drue, window, segmented.drue.cpu().numpy())
        if start:
            li_eu[window.slices()] = eu_of(model, 0, segmented)
        else:
            keep(window, 0, segmented)

    def in_start_mode(window: Window) -> None:
        segmented, _ = segment_rescan(model, survey, model.modes[start], no_pieces, window, runtime)
        keep(window, start, segmented)

    side = tile or runtime.tile
    jobs = [(in_li, window) for window in Window.whole(shape).even_tiles(side)]
    if start:
        jobs += [
            (in_start_mode, window)
            for window in Window.whole(shape).even_tiles(rescan_tile(model, start, side))
        ]

    def run(job: tuple[Callable[[Window], None], Window]) -> None:
        work, window = job
        if tissue[window.grown(1, shape).slices()].any():
            within_memory(work, window)
        if window.right == shape[1]:
            analysis.release()

    for_each(run, jobs, runtime, part(progress, 0, 0.65, "Analysing"))
    if not drue:
        return analysis
    checking = part(progress, 0.65, 1)
    verdict = check_survey(model, survey, runtime, tissue, li_eu, analysis.drue, missing, checking)
    return replace(analysis, verdict=verdict)


def analyze(
    model: Model,
    stack: Stack,
    *,
    device: str = "auto",
    precision: str = "auto",
    tissue: Array | None = None,
    drue: bool = True,
    tile: int | None = None,
    progress: Progress = silent,
    on_start: Callable[[Analysis], None] | None = None,
) -> Analysis:
    """What a model makes of a survey: classes, EU, AU, DRUE and the alarm.

    Parameters
    ----------
    stack : Stack
        With the model's LI bands, at its LI pixel size or finer.
    device : {"auto", "cpu", "cuda", "mps"}
    precision : {"auto", "float32"}
    tissue : bool array of shape (row, col), optional
        On the LI grid, in place of the model's tissue mask.
    drue : bool
        False skips DRUE and the alarm.
    tile : int, optional
        The side, in pixels, of the windows in which it is computed. The result does not depend on it.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.

    Returns
    -------
    Analysis
        `classes`, `eu`, `au` and `drue` are (row, col) on the LI grid. Off the tissue, the class is 0 and the
        scores are NaN. `verdict` is the alarm's.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> analysis = fg.analyze(fg.load_model(sample.MODEL), fg.read_stack(sample.LI))
    >>> analysis.classes.shape, analysis.verdict.unfamiliar
    ((64, 64), False)
    """
    with computing_on(device):
        runtime = choose_runtime(device, precision)
        survey = load_survey(stack, model.modes, model.card.sampling, part(progress, 0, 0.05))
        analysing = part(progress, 0.05, 1)
        return run_analysis(
            model, survey, runtime, tissue=tissue, drue=drue, tile=tile, progress=analysing, on_start=on_start
        )
