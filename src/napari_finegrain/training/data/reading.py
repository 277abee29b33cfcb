"""Reading a cores table's files onto the LI and HI grids."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, block_mean, has_data
from ...core.bands import Band, find_band
from ...core.classes import TissueClass, default_colour
from ...core.errors import FinegrainError
from ...core.modes import Mode, Sampling, same_size, scale_of
from ...core.progress import Progress
from ...core.windows import Window
from ...io.annotations import annotation_class_names, read_labels
from ...io.cores_table import Core, CoresTable
from ...io.images import read_stack
from ...io.images.reopened import reopened
from ...io.stains import read_stain
from ...scan.mosaic import core_in, under
from ...scan.regrid import Pair, Regridded, band_indices, described
from ...scan.stack import Stack
from ...scan.survey import Grid, aligned, grid_of, matching, on_grid
from ...stain.alignment import Alignment
from ...stain.placing import Frame, alignment_of, labels_on_grid, on_li_grid
from ..recipe import TrainOptions
from .fields import Field, ScanCache

MOST_BANDS = 64
MOST_CLASSES = 100
CORRECTIONS = "_corrections.ome.tif"  # labels whose name ends so are never held out
_FIELD_SIDE = 80  # LI pixels


@dataclass(frozen=True, eq=False)
class OpenCore:
    row: Core
    li: Stack  # the HI stack, when LI is simulated from it
    hi: Stack
    scans: tuple[Stack, ...]

    @cached_property
    def alignment(self) -> Alignment:
        assert self.row.stain is not None
        return alignment_of(self.row, read_stain(self.row.stain, self.row.stain_pixel_um), self.hi)


def open_core(core: Core, options: TrainOptions) -> OpenCore:
    """Open a core's files, and read only their headers.

    LI is simulated where the table has none, and under sparse sampling.
    """

    def opened(path: Path, **details: Any) -> Stack:
        return reopened(partial(read_stack, path, signal=options.signal, **details))

    assert core.hi is not None
    hi = opened(core.hi, pixel_um=options.pixel_um, bands=options.bands)
    described(hi)
    li = opened(core.li) if core.li else hi
    if core.li and options.simulate_li and (li.bands is None or li.pixel_size_um is None):
        li = hi
    if core.li and (li.bands is None or li.pixel_size_um is None):
        li = opened(
            core.li,
            pixel_um=li.pixel_size_um or options.li_pixel_um,
            bands=li.bands or options.named_li_bands,
        )
    described(li)
    survey = core_in(li, core.box_um)
    scans = tuple(under(survey, opened(path)) for path in core.scans)
    hi = survey if li is hi else under(survey, hi)
    return OpenCore(core, survey, hi, scans)


def end_modes(cores: Sequence[OpenCore], options: TrainOptions) -> tuple[Mode, Mode]:
    """Return LI and HI, from the options, else the instrument, else the files."""
    offered = options.instrument.modes if options.instrument else ()
    sizes = [mode.pixel for mode in offered]
    finest = [mode for mode in offered if mode.pixel == min(sizes)]
    coarsest = [mode for mode in offered if mode.pixel == max(sizes)]

    hi_bands = options.hi_bands
    if offered and not hi_bands and all(mode.bands for mode in finest):
        hi_bands = max((mode.bands or () for mode in finest), key=len)
    hi_bands = hi_bands or described(cores[0].hi)[0]
    if len(hi_bands) > MOST_BANDS:
        raise FinegrainError(
            f"{cores[0].hi.name} has {len(hi_bands)} bands, and a mode takes at most {MOST_BANDS}. "
            "Name the HI bands with --hi-bands."
        )
    hi_um = min(sizes) if offered else max(max(described(core.hi)[1]) for core in cores)

    surveys = [core.li for core in cores if core.li is not core.hi]
    li_bands = options.named_li_bands
    li_um = options.li_pixel_um
    if offered:
        li_bands = li_bands or min((mode.bands or hi_bands for mode in coarsest), key=len)
        li_um = li_um or max(sizes)
    if surveys:
        li_bands = li_bands or described(surveys[0])[0]
        li_um = li_um or max(max(described(survey)[1]) for survey in surveys)
    if not li_bands or not li_um:
        raise FinegrainError("The table has no li column. Give --li-pixel-um too, to simulate LI.")
    if len(li_bands) > MOST_BANDS:
        raise FinegrainError(f"A mode takes at most {MOST_BANDS} bands. Name the LI bands with --li-bands.")

    scale = scale_of(hi_um, li_um)
    if scale < 1:
        raise FinegrainError(f"LI's {li_um:g} µm pixels are finer than HI's {hi_um:g} µm. Swap the two.")
    hi = Mode("HI", tuple(hi_bands), hi_um, scale)
    is_simulated = not surveys or options.coarse_sampling == "sparse"
    li = Mode("LI", as_in(hi, li_bands), li_um, 1, is_simulated)
    if options.simulate_li and not all(li.is_held_by(*described(survey)) for survey in surveys):
        li = replace(li, simulated=True)
    if li.covers(hi):
        raise FinegrainError("HI has neither more bands nor finer pixels than LI. Check the two columns.")
    return li, hi


def as_in(hi: Mode, bands: Sequence[Band]) -> tuple[Band, ...]:
    """Return the bands, without repeats, under HI's own names for them where HI has them."""
    renamed = []
    for band in bands:
        index = find_band(band, hi.bands)
        renamed.append(band if index is None else hi.bands[index])
    return tuple(dict.fromkeys(renamed))


def patients_of(rows: Sequence[Core]) -> list[str]:
    """Return each core's patient. A core with none is a patient of its own.

    Two slides may use the same name for different cores. But corrections give their core's name as their
    patient, with no slide, so cores of that name stay with them.
    """
    named = {row.patient for row in rows}
    patients = []
    for row in rows:
        if row.patient:
            patients.append(row.patient)
        elif row.slide and row.name not in named:
            patients.append(f"{row.name} on {row.slide}")
        else:
            patients.append(row.name)
    return patients


def classes_of(table: CoresTable) -> tuple[TissueClass, ...]:
    """Return the classes of classes.csv; else those that the annotations name; else their values."""
    if table.classes:
        return table.classes
    paths = [core.labels for core in table.cores if core.labels]
    names = dict.fromkeys(name for path in paths for name in annotation_class_names(path))
    if names:
        return tuple(TissueClass(index + 1, name, default_colour(index)) for index, name in enumerate(names))
    values = sorted({int(value) for path in paths for value in np.unique(read_labels(path))} - {0})
    return tuple(
        TissueClass(value, f"class {value}", default_colour(index)) for index, value in enumerate(values)
    )


class CoreReader:
    """A reader gives one core's stacks and labels on a model's grids."""

    def __init__(
        self, core: OpenCore, li: Mode, hi: Mode, classes: Sequence[TissueClass], sampling: Sampling
    ) -> None:
        self.core = core
        self._scale = hi.scale
        self._li_bands = li.bands
        bands, pixel_um = described(core.li)
        lacks_survey = li.simulated and not li.is_held_by(bands, pixel_um)
        self.survey = core.hi if sampling == "sparse" or lacks_survey else core.li
        band_indices(self.survey, li.bands)
        self.grid = grid_of(self.survey, li)
        self.li = on_grid(self.survey, li.bands, self.grid, 1, sampling)
        self.hi = matching(core.hi, self.survey, self.grid, hi, hi.bands, "average")
        self._classes = classes
        self._unmoved_hi = self.hi

    def move_hi(self, offset: Pair) -> None:
        """Move HI by an offset in LI pixels, rounded to whole pixels of its file.

        Labels that were drawn on HI move with it.
        """
        in_file_pixels = np.round(np.multiply(offset, self.hi.step) * self._scale)
        down, across = np.add(self.hi.offset, in_file_pixels).tolist()
        self.hi = replace(self.hi, offset=(down, across))

    def li_stack(self) -> Stack:
        """Return the survey as the model takes it, with nothing else."""
        row, col = (
            origin / step for origin, step in zip(self.survey.origin_pixel, self.li.step, strict=True)
        )
        return replace(
            self.survey,
            data=self.li.read(Window.whole(self.grid.shape)),
            bands=self._li_bands,
            pixel_size_um=self.grid.pixel_um,
            signal="other",
            calibration=None,
            origin_pixel=(row, col),
        )

    def fingerprint(self) -> str:
        return fingerprint(self._unmoved_hi, self.grid, self._scale)

    def labels(self) -> Array:
        """Return the labels on the HI grid, as 1 for the first class, and so on."""
        core = self.core
        down, across = self.hi.step
        hi = Frame(
            core.hi.name, core.hi.shape[1:], (down * self._scale, across * self._scale), self.hi.offset
        )
        li = Frame.of(core.li.name, core.li.shape[1:], described(core.li)[1], self.grid)
        frames = (hi.in_file_of(core.hi), li.in_file_of(core.li), hi, li)
        values = labels_on_grid(
            core.row,
            self._classes,
            frames,
            self.grid,
            self._scale,
            lambda: on_li_grid(core.alignment, frames, self.grid),
        )
        known = np.array([0, *(tissue_class.value for tissue_class in self._classes)])
        positions = np.zeros(known.max() + 1, np.uint8)
        positions[known] = np.arange(len(known))
        return np.asarray(positions[values])


def fingerprint(hi: Regridded, grid: Grid, scale: int) -> str:
    """Return a digest of the tissue, which does not depend on the file's name, format or band order."""
    rows, cols = grid.shape
    middle = Window(rows // 2, cols // 2, rows // 2 + 1, cols // 2 + 1).grown(12, grid.shape)
    values = np.nan_to_num(hi.read(middle, scale)).astype(np.float16)
    values = values + np.float16(0)  # this turns -0 into 0, whose bytes differ
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def field_windows(grid: Grid) -> Iterator[Window]:
    def edges(size: int) -> list[int]:
        count = math.ceil(size / _FIELD_SIDE)
        return [round(edge) for edge in np.linspace(0, size, count + 1).tolist()]

    rows, cols = grid.shape
    for top, bottom in pairwise(edges(rows)):
        for left, right in pairwise(edges(cols)):
            yield Window(top, left, bottom, right)


def scan_mode(scan: Stack, li: Mode, hi: Mode) -> Mode:
    """Return the middle mode of which a `scan` column holds a real scan."""
    bands, size = described(scan)
    held = tuple(band for band in hi.bands if find_band(band, bands) is not None)
    scale = scale_of(max(size), li.pixel_um)
    if not held or not 1 <= scale <= hi.scale:
        raise FinegrainError(f"{scan.name} is no scan between LI and HI: check its bands and pixel size.")
    pixel_um = max(size)
    if same_size(pixel_um, li.pixel_um / scale):
        pixel_um = li.pixel_um / scale
    return Mode("", held, pixel_um, scale)


def read_fields(readers: Sequence[CoreReader], cache: ScanCache, progress: Progress) -> list[Field]:
    """Return the fields that hold any annotation."""
    patients = patients_of([reader.core.row for reader in readers])
    fields = []
    for index, reader in enumerate(readers):
        progress(index / len(readers), "Reading the cores")
        row = reader.core.row
        labels = reader.labels()
        corrected = str(row.labels).endswith(CORRECTIONS)
        scale = labels.shape[0] // reader.grid.shape[0]
        for window in field_windows(reader.grid):
            field_labels = labels[window.slices(scale)]
            if not field_labels.any():
                continue
            read_hi = partial(reader.hi.read, window, scale)
            li = reader.li.read(window)
            hi = read_hi()
            measured = has_data(li) & (block_mean(has_data(hi), scale) >= 0.5)
            field = Field(
                core=index,
                patient=patients[index],
                slide=row.slide,
                window=window,
                li=li,
                read_hi=cache.offer(hi, read_hi),
                labels=field_labels.copy(),
                tissue=measured,
                is_correction=corrected,
            )
            fields.append(field)
    return fields


def read_real_scans(
    fields: Sequence[Field],
    readers: Sequence[CoreReader],
    modes: Sequence[Mode],
    cache: ScanCache,
) -> list[Mode]:
    """Add the table's real scans to their fields. Return the modes, no longer simulated if real."""
    modes = list(modes)
    for field in fields:
        reader = readers[field.core]
        for scan in reader.core.scans:
            scanned = scan_mode(scan, modes[0], modes[-1])
            for index, mode in enumerate(modes[1:-1], start=1):
                if scanned.covers(mode) and scanned.scale == mode.scale:
                    source = matching(scan, reader.survey, reader.grid, mode, mode.bands, "average")
                    read = partial(source.read, field.window, mode.scale)
                    field.scans[index] = cache.offer(read(), read)
                    modes[index] = replace(mode, simulated=False)
    return modes


def open_readers(
    table: CoresTable, options: TrainOptions, progress: Progress
) -> tuple[list[CoreReader], Mode, Mode, tuple[TissueClass, ...]]:
    """Return a reader for each row, LI, HI and the classes. All problems are reported together."""
    problems = []
    cores = []
    readers = []
    for done, row in enumerate(table.cores):
        progress(done / len(table.cores) / 2, "Checking the cores")
        try:
            cores.append(open_core(row, options))
        except FinegrainError as error:
            problems.append((row.row, row.name, str(error)))
    if cores:
        li, hi = end_modes(cores, options)
        classes = classes_of(table)
        if len(classes) > MOST_CLASSES:
            raise FinegrainError(
                f"The annotations have {len(classes)} classes, and a model takes at most {MOST_CLASSES}. "
                "Check that their values number classes, not objects."
            )
    for done, core in enumerate(cores):
        progress(0.5 + done / len(cores) / 2, "Checking the cores")
        try:
            reader = CoreReader(core, li, hi, classes, options.coarse_sampling)
            # The labels are read, and the scans placed, only to find what is wrong with them.
            reader.labels()
            for scan in core.scans:
                aligned(scan, reader.survey, reader.grid, scan_mode(scan, li, hi))
            readers.append(reader)
        except FinegrainError as error:
            problems.append((core.row.row, core.row.name, str(error)))
    if problems:
        listed = "".join(f"\n  Row {row}, {name}: {problem}" for row, name, problem in sorted(problems))
        raise FinegrainError(f"{table.path.name} cannot be used:{listed}")
    return readers, li, hi, classes
