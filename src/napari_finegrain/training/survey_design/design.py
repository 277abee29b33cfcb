"""Designing the survey: what each choice of bands and pixel size costs, and reaches on held-out patients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Array
from ...core.bands import Band, band_names, find_band
from ...core.errors import FinegrainError
from ...core.memory import explaining_lack_of_memory
from ...core.modes import SAME_PIXEL, Mode, same_size
from ...core.progress import Progress, part, silent
from ...io.atomic import check_writable, refuse_to_replace
from ...io.atomic_folder import atomic_folder
from ...io.cores_table import CoresTable, read_cores
from ...networks.optimise import optimise
from ...report.protocols import DESIGN_FILES, Design, Protocol, write_design
from ...scan.instrument import Instrument
from ...scan.preprocess import amide_index, fit_preprocessing
from ...scan.regrid import band_indices, described
from ...simulation.cohort import SIMULATED_NOTE
from ..data.reading import MOST_BANDS, OpenCore, classes_of, open_core
from ..recipe import TrainOptions
from .band_choice import BandChooser
from .samples import DesignSamples, Pixels, sample_pixels

_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16)  # the numbers of bands that are tried
_TIMES_HI_PIXEL = (2, 5, 10, 20)  # the pixel sizes that are tried
_LEAST_SIDE = 16  # survey pixels across the largest core
_CHOOSING_PIXELS = 12_000
_F1_A_DOUBLING = 0.04  # what twice the survey's time must buy
_STEPS = 300
_BATCH = 512
_HIDDEN = 32
_BALANCE = 0.25  # classes are weighted by their prevalence to the minus this


@explaining_lack_of_memory()
def design(
    cores: str | Path,
    output: str | Path | None = None,
    options: TrainOptions = TrainOptions(),  # noqa: B008 (frozen)
    *,
    progress: Progress = silent,
) -> Design:
    """Find the best surveys for each number of bands and each pixel size, from annotated full scans.

    Parameters
    ----------
    cores : path
        A cores table with `hi` and `labels` columns. The files may hold whole spectra.
    output : path, optional
        A folder for `protocols.csv` and `design.html`.
    options : TrainOptions
        Its `instrument` gives the pixel sizes and the times. `li_pixel_um` is tried besides the usual sizes.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.

    Returns
    -------
    Design
        `protocols` by rising `cost`, in percent of a full scan, and the `recommended` one among them.
        Their `f1`, from 0 to 1, is a quick estimate, from a small network that sees 3 x 3 pixels.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> found = fg.design(fg.write_cohort("cohort", range(3), side=16), options=fg.TrainOptions(steps=20))
    >>> 1655 in found.recommended.bands
    True
    """
    table = read_cores(Path(cores), need=("hi", "labels"))
    if output is not None:
        refuse_to_replace([Path(output, name) for name in DESIGN_FILES], [table.path])
        check_writable(Path(output), folder=True)
    comparison = _design(table, options, progress, every_size=True)
    if output is not None:
        with atomic_folder(Path(output)) as draft:
            write_design(draft, comparison)
    return comparison


def with_chosen_survey(table: CoresTable, options: TrainOptions, progress: Progress) -> TrainOptions:
    """Return the options with the recommended survey, if the user asked for that or named none."""
    is_named = options.li_bands or options.instrument or any(core.li for core in table.cores)
    if is_named and options.best_bands is None:
        return options
    comparison = _design(table, options, progress, every_size=False)
    survey = comparison.recommended
    return replace(
        options,
        li_bands=survey.bands,
        li_pixel_um=survey.pixel_um,
        hi_bands=options.hi_bands or comparison.hi_bands_for(survey),
        simulate_li=True,
    )


def _design(table: CoresTable, options: TrainOptions, progress: Progress, *, every_size: bool) -> Design:
    cores = [open_core(row, replace(options, li_bands=None, simulate_li=True)) for row in table.cores]
    classes = classes_of(table)
    bands = described(cores[0].hi)[0]
    if options.hi_bands:
        bands = tuple(bands[position] for position in band_indices(cores[0].hi, options.hi_bands))
    hi_um = max(max(described(core.hi)[1]) for core in cores)
    hi = Mode("HI", tuple(bands), hi_um, 1)
    sizes = _pixel_sizes(cores, hi, options, every_size=every_size)
    samples = sample_pixels(cores, hi, classes, [*sizes, 2 * hi.pixel_um], options, part(progress, 0, 0.4))
    if any(np.count_nonzero(pixels.shares.sum(axis=0)) < 2 for pixels in samples.training):
        raise FinegrainError(
            f"The annotations of {table.path.name} hold fewer than two classes. Annotate more."
        )
    kept = _kept_bands(hi, samples, options)
    hi_positions = list(range(len(bands)))
    if len(bands) > MOST_BANDS:
        progress(0.4, "Choosing the bands")
        hi_positions = sorted(_chooser(hi, samples, -1).best(_COUNTS[-1], kept))
    bands_are_free = options.instrument is not None and not options.instrument.bands_cost_time
    counts = [
        count for count in (*_COUNTS, len(hi_positions)) if max(1, len(kept)) <= count <= len(hi_positions)
    ]
    wanted = options.best_bands
    if wanted is not None:
        if not len(kept) <= wanted <= min(MOST_BANDS, len(bands)):
            needed = ""
            if kept:
                needed = f" The preprocessing needs {band_names([bands[position] for position in kept])}."
            limits = f"from {max(1, len(kept))} to {min(MOST_BANDS, len(bands))}"
            raise FinegrainError(f"best:{wanted} must be {limits} bands.{needed}")
        counts = [count for count in counts if count < wanted] + [wanted]
    protocols = []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)
        for size_index, size in enumerate(sizes):
            if bands_are_free:
                choices = [hi_positions]
            else:
                choices = _best_sets(_chooser(hi, samples, size_index), sorted(set(counts)), kept)
            to_try = choices[-1:] if wanted else choices
            for done, chosen in enumerate(to_try):
                progress(0.45 + 0.55 * (size_index + done / len(choices)) / len(sizes), "Trying the surveys")
                positions = sorted(chosen)
                survey_bands = tuple(bands[position] for position in positions)
                confusion = _held_out_confusion(survey_bands, positions, samples, size_index, options)
                cost, minutes = _cost(
                    len(survey_bands), size, len(hi_positions), hi.pixel_um, options.instrument
                )
                protocols.append(Protocol(survey_bands, size, cost, minutes, confusion))
    protocols.sort(key=lambda protocol: protocol.cost)
    surveys = [protocol for protocol in protocols if protocol.cost < 100] or protocols
    recommended = max(surveys, key=lambda survey: survey.f1 - _F1_A_DOUBLING * math.log2(survey.cost))
    return Design(
        tuple(protocols),
        recommended,
        tuple(bands[position] for position in hi_positions),
        classes,
        samples.held_out_patients,
        options.instrument,
        simulated=options.simulated or table.path.with_name(SIMULATED_NOTE).exists(),
    )


def _pixel_sizes(
    cores: Sequence[OpenCore], hi: Mode, options: TrainOptions, *, every_size: bool
) -> list[float]:
    surveys = [core.li.pixel_size_um for core in cores if core.li is not core.hi and core.li.pixel_size_um]
    requested = options.li_pixel_um or max((max(pixel_um) for pixel_um in surveys), default=None)
    if options.instrument:
        usual = [mode.pixel for mode in options.instrument.modes]
    else:
        widest = max(min(core.hi.shape[1:]) for core in cores)
        usual = [
            times * hi.pixel_um for times in _TIMES_HI_PIXEL if times == 2 or widest >= _LEAST_SIDE * times
        ]
    if options.instrument and requested and not any(same_size(requested, size) for size in usual):
        requested = None
    if not requested:
        candidates = usual
    elif every_size:
        candidates = [requested] + [size for size in usual if not same_size(size, requested)]
    else:
        candidates = [requested]
    sizes = sorted({round(size, 6) for size in candidates if size * (1 + SAME_PIXEL) >= hi.pixel_um})
    if not sizes:
        raise FinegrainError(f"The survey's pixels must be no finer than the full scans' {hi.pixel_um:g} µm.")
    return sizes


def _kept_bands(hi: Mode, samples: DesignSamples, options: TrainOptions) -> list[int]:
    """Return the positions of the bands that the preprocessing needs: Amide I, and the baseline's anchors."""
    if not samples.is_infrared:
        return []
    positions = [amide_index(hi.bands)]
    if options.anchors:
        positions += [find_band(band, hi.bands) for band in options.anchors]
    return list(dict.fromkeys(position for position in positions if position is not None))


def _chooser(hi: Mode, samples: DesignSamples, size_index: int) -> BandChooser:
    pixels = samples.training[size_index]
    step = math.ceil(len(pixels.shares) / _CHOOSING_PIXELS)
    values = pixels.values[:, ::step]
    preprocessing = fit_preprocessing(hi.bands, values, infrared=samples.is_infrared)
    return BandChooser(preprocessing.apply(values).T, pixels.shares[::step])


def _best_sets(chooser: BandChooser, counts: Sequence[int], kept: Sequence[int]) -> list[list[int]]:
    sets: list[list[int]] = []
    chosen: list[int] = []
    for count in counts:
        chosen = chooser.best(count, kept, start=chosen)
        sets.append(chosen)
    return sets


def _held_out_confusion(
    bands: Sequence[Band],
    positions: list[int],
    samples: DesignSamples,
    size_index: int,
    options: TrainOptions,
) -> Array:
    """Return the (true, answered) counts of a small network that sees a pixel and its neighbours."""
    training = samples.training[size_index]
    held_out = samples.held_out[size_index]
    anchors = options.anchors or ()
    preprocessing = fit_preprocessing(
        bands, training.values[positions], infrared=samples.is_infrared, anchors=anchors
    )

    def inputs(pixels: Pixels) -> Tensor:
        values = preprocessing.apply(pixels.values[positions])
        around = preprocessing.apply(pixels.around[positions])
        return torch.from_numpy(np.vstack([values, around]).T.copy())

    x = inputs(training)
    shares = torch.from_numpy(training.shares.copy())
    prevalence = shares.sum(dim=0) / shares.sum()
    targets = shares * prevalence.clamp(min=1e-3) ** -_BALANCE
    network = nn.Sequential(nn.Linear(x.shape[1], _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, shares.shape[1]))

    def losses() -> Iterator[Tensor]:
        while True:
            batch = torch.randint(len(x), (_BATCH,))
            yield -(network(x[batch]).log_softmax(dim=1) * targets[batch]).sum(dim=1).mean()

    optimise(network.parameters(), losses(), min(options.steps or _STEPS, _STEPS), silent, rate=3e-2)
    answers = network(inputs(held_out)).argmax(dim=1).numpy()
    return np.asarray(held_out.shares.T @ (answers[:, None] == np.arange(shares.shape[1])))


def _cost(
    bands: int, pixel_um: float, hi_bands: int, hi_um: float, instrument: Instrument | None
) -> tuple[float, float | None]:
    """Return a survey's cost in percent of a full scan, and its minutes a mm² if there is an instrument."""
    if instrument is None:
        return 100 * bands / hi_bands * (hi_um / pixel_um) ** 2, None

    def minutes(count: int, size: float) -> float:
        modes = [mode for mode in instrument.modes if same_size(mode.pixel, size)]
        one_pass = min(mode.frame_time * (1000 / mode.frame) ** 2 for mode in modes)
        return one_pass * count if instrument.bands_cost_time else one_pass

    survey_minutes = minutes(bands, pixel_um)
    full_minutes = minutes(hi_bands, min(mode.pixel for mode in instrument.modes))
    return 100 * survey_minutes / full_minutes, survey_minutes
