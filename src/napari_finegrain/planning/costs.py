"""What a plan spends: a price for each sample or frame, each region, and each change of mode.

Without an instrument the budget pays for samples alone, as bands x pixels, counted here in LI pixels' worth.
With one, it pays for all of them in minutes. Either way, a region and a mode must earn a person's trouble.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band
from ..core.errors import FinegrainError
from ..core.modes import Mode, richness
from ..model.trained import Model
from ..scan.preprocess import amide_index
from ..scan.survey import Survey
from .offers import modes_on_offer
from .regions import Regions, areas, concatenated, in_scan_order
from .settings import DEFAULT_TILE_PIXELS, Budget, Settings
from .tiles import TileGrid

_REGIONS_A_CORE = 12  # of all rounds, in up to 1 mm², and from there in proportion to the side
_ALL_REGIONS_WORTH = 0.002  # of the tissue, in accuracy, shared among the most regions that a plan may have
_MODE_WORTH = 0.0002  # of the tissue, in accuracy, for each mode in use
_CELLS_A_REGION = 20
_MOST_CELLS = 2**13
_MOST_TILE_GAINS = 2**23  # tiles x modes


class Layout(NamedTuple):
    """Rectangles, and for each its position among the scan options."""

    boxes: Array
    options: Array

    @classmethod
    def of(cls, boxes: dict[int, Array]) -> Layout:
        """Return the layout of each option's (rectangle, 4) boxes."""
        counts = [len(option_boxes) for option_boxes in boxes.values()]
        all_boxes = np.concatenate([np.zeros((0, 4)), *boxes.values()])
        options = np.repeat(np.array(list(boxes), int), counts)
        return cls(all_boxes, options)


@dataclass(frozen=True)
class ScanOption:
    mode: int  # its position among the modes on offer
    bands: tuple[Band, ...]  # those to acquire
    grid: TileGrid
    pixel_cost: float  # of re-scanning one LI pixel
    frame_minutes: float = 0.0
    setup_minutes: float = 0.0

    @property
    def price(self) -> float:
        """What one LI pixel takes from the budget."""
        if self.frame_minutes:
            return self.frame_minutes / math.prod(self.grid.side)
        return self.pixel_cost


@dataclass(frozen=True)
class SetupPenalty:
    """What a plan must gain, in pixels, for each region and mode that a person has to set up."""

    region: float
    mode: float
    most_regions: int

    def of(self, layout: Layout) -> float:
        return self.region * len(layout.options) + self.mode * len(np.unique(layout.options))


@dataclass(frozen=True)
class CostModel:
    modes: tuple[Mode, ...]  # on offer
    scan_options: tuple[ScanOption, ...]  # from the poorest mode to the richest
    parts: Literal["regions", "tiles", "frames"]  # what a plan is made of
    pixels: int  # of the survey
    full: float  # what a full HI scan would spend
    hi_cost: float  # what a full HI scan would cost, in surveys
    setup_penalty: SetupPenalty
    move_minutes: float = 0.0
    pays_setup: bool = True

    @property
    def timed(self) -> bool:
        return self.parts == "frames"

    @property
    def setups(self) -> dict[str, float]:
        """The minutes that it takes to change to each mode, by its name."""
        if not self.timed:
            return {}
        return {self.modes[option.mode].name: option.setup_minutes for option in self.scan_options}

    def allowance(self, budget: Budget) -> float:
        """Return what the budget may spend: minutes with an instrument, and else LI pixels' worth."""
        if budget.unit == "min":
            return budget.amount
        return budget.amount / 100 * self.full

    def round_allowance(self, settings: Settings, done: int, spent: float) -> float:
        """Return what the next round may spend, after `done` rounds have spent `spent`."""
        limit = self.allowance(settings.budget)
        if done < len(settings.round_budgets):
            limit = min(limit, self.allowance(settings.round_budgets[done]))
        elif settings.uniform is None:
            surveys = limit / self.full * self.hi_cost
            limit *= share_so_far(surveys, done, settings.rounds)
        return max(0.0, limit - spent)

    def percent(self, spent: float) -> float:
        return 100 * spent / self.full

    def spent(self, regions: Regions) -> float:
        if self.timed:
            return float(regions.minutes.sum())
        return float(regions.costs.sum() * self.pixels)

    def regions(self, layout: Layout) -> Regions:
        """Return the layout's rectangles in scan order, with their costs and minutes."""
        by_option = [Regions.none()]
        for position in np.unique(layout.options):
            option = self.scan_options[position]
            boxes = in_scan_order(layout.boxes[layout.options == position])
            pixels = areas(boxes)
            frames = pixels / math.prod(option.grid.side)
            minutes = frames * option.frame_minutes + self.move_minutes
            if self.pays_setup:
                minutes[0] += option.setup_minutes
            costs = pixels * option.pixel_cost / self.pixels
            modes = np.full(len(boxes), option.mode, np.uint8)
            by_option.append(Regions(boxes, modes, costs, minutes, rounds=np.zeros_like(modes)))
        return concatenated(by_option)


def share_so_far(surveys: float, done: int, rounds: int) -> float:
    """Return the share of a budget of that many surveys that may be spent by the next round's end.

    Each round multiplies the cost so far by the same factor.
    """
    if done + 1 >= rounds or not surveys:
        return 1.0
    cost_so_far = (1 + surveys) ** ((done + 1) / rounds)
    return float((cost_so_far - 1) / surveys)


def with_rounding_margin(allowance: float) -> float:
    """Return the allowance, raised just enough that a rounding error cannot put a cost above it."""
    return allowance * (1 + 1e-12)


def fits(cost: float, allowance: float) -> bool:
    """Return whether the cost is within the allowance, rounding error aside."""
    return bool(cost <= with_rounding_margin(allowance))


def pixel_cost(mode: Mode, bands: int, li: Mode) -> float:
    """Return the cost of scanning one LI pixel in so many bands of a mode, where the survey's is 1."""
    return bands / len(li.bands) * round(li.pixel_um / mode.pixel_um, 9) ** 2


def mode_named(modes: tuple[Mode, ...], name: str) -> int:
    """Return the position of the mode with this name, in any case."""
    names = [mode.name.casefold() for mode in modes]
    if name.casefold() not in names:
        known = ", ".join(mode.name for mode in modes)
        raise FinegrainError(f"The model has no mode {name!r}. It has {known}.")
    return names.index(name.casefold())


def cost_model_for(model: Model, survey: Survey, tissue_pixels: int, settings: Settings) -> CostModel:
    modes = modes_on_offer(model, settings.instrument)
    bands_by_mode = _bands_to_acquire(model, survey, modes, settings)
    setup_penalty = _setup_penalty(survey, tissue_pixels, settings)
    if settings.instrument is not None:
        return _timed_cost_model(model, survey, settings, modes, bands_by_mode, setup_penalty)

    pixels = math.prod(survey.grid.shape)
    parts: Literal["regions", "tiles"]
    if settings.policy == "gain" and settings.tile_um is None:
        parts = "regions"
        regions_if_all_tissue = _most_regions(survey, tissue_pixels) * pixels / max(1, tissue_pixels)
        grid = _cells(survey.grid.shape, regions_if_all_tissue)
    else:
        parts = "tiles"
        grid = _tiles(survey.grid.shape, settings, model.li)
    options = [
        ScanOption(key, bands, grid, pixel_cost(modes[key], len(bands), model.li))
        for key, bands in bands_by_mode.items()
    ]
    has_too_many_gains = math.prod(grid.shape) * len(options) > _MOST_TILE_GAINS
    if settings.modes is None and (settings.policy != "gain" or has_too_many_gains):
        # Only the model's own ladder of modes is kept, and a uniform scan's mode if one was asked for.
        uniform_mode = mode_named(modes, settings.uniform) if settings.uniform else None
        options = [
            option for option in options if option.mode < len(model.modes) or option.mode == uniform_mode
        ]
    hi_cost = _hi_cost(model)
    return CostModel(modes, tuple(options), parts, pixels, hi_cost * pixels, hi_cost, setup_penalty)


def _timed_cost_model(
    model: Model,
    survey: Survey,
    settings: Settings,
    modes: tuple[Mode, ...],
    bands_by_mode: dict[int, tuple[Band, ...]],
    setup_penalty: SetupPenalty,
) -> CostModel:
    """Return the cost model of the settings' instrument, which scans whole frames and spends minutes."""
    instrument = settings.instrument
    assert instrument is not None
    instrument_modes = instrument.match(modes, model.hi)

    def scan_option(key: int, bands: tuple[Band, ...]) -> ScanOption:
        timing = instrument_modes[key]
        height, width = (round(timing.frame / pixel_um, 9) for pixel_um in survey.grid.pixel_um)
        if min(height, width) < 1:
            raise FinegrainError(f"The frame of the mode {timing.name!r} is smaller than one LI pixel.")
        frame_minutes = timing.frame_time
        if instrument.bands_cost_time:
            frame_minutes *= len(bands)
        grid = TileGrid(survey.grid.shape, (height, width))
        cost = pixel_cost(modes[key], len(bands), model.li)
        return ScanOption(key, bands, grid, cost, frame_minutes, timing.setup_time)

    richest = max(instrument_modes, key=lambda key: richness(modes[key]))
    full_scan = scan_option(richest, modes[richest].bands)
    frames = math.prod(full_scan.grid.shape)
    options = [scan_option(key, bands) for key, bands in bands_by_mode.items() if key in instrument_modes]
    return CostModel(
        modes,
        tuple(options),
        parts="frames",
        pixels=math.prod(survey.grid.shape),
        full=frames * full_scan.frame_minutes + full_scan.setup_minutes + instrument.move_time,
        hi_cost=_hi_cost(model),
        setup_penalty=setup_penalty,
        move_minutes=instrument.move_time,
        pays_setup=not settings.shares_setup,
    )


def _bands_to_acquire(
    model: Model, survey: Survey, modes: tuple[Mode, ...], settings: Settings
) -> dict[int, tuple[Band, ...]]:
    """Return the bands to scan in each allowed mode that adds to the survey, from the poorest mode up."""
    keys = [key for key in range(1, len(modes)) if survey.missing_bands(modes[key])]
    if settings.modes is not None:
        allowed = {mode_named(modes, name) for name in settings.modes}
        keys = [key for key in keys if key in allowed]
    wants_reference = settings.reference_band
    if wants_reference is None:
        wants_reference = settings.instrument is not None
    li_bands = model.li.bands
    reference = li_bands[amide_index(li_bands) or 0]
    bands_by_mode = {}
    for key in sorted(keys, key=lambda key: richness(modes[key])):
        bands = survey.missing_bands(modes[key])
        if wants_reference and set(bands).isdisjoint(li_bands):
            bands = (*bands, reference)
        bands_by_mode[key] = bands
    return bands_by_mode


def _hi_cost(model: Model) -> float:
    return pixel_cost(model.hi, len(model.hi.bands), model.li)


def _most_regions(survey: Survey, tissue_pixels: int) -> int:
    """Return how many regions all rounds together may have."""
    tissue_mm2 = tissue_pixels * survey.grid.pixel_mm2
    return round(_REGIONS_A_CORE * math.sqrt(max(1, tissue_mm2)))


def _setup_penalty(survey: Survey, tissue_pixels: int, settings: Settings) -> SetupPenalty:
    most_regions = _most_regions(survey, tissue_pixels)
    return SetupPenalty(
        region=_ALL_REGIONS_WORTH * tissue_pixels / most_regions,
        mode=_MODE_WORTH * tissue_pixels,
        most_regions=most_regions // settings.rounds,
    )


def _tiles(shape: tuple[int, int], settings: Settings, li: Mode) -> TileGrid:
    side = DEFAULT_TILE_PIXELS
    if settings.tile_um is not None:
        side = max(1, round(settings.tile_um / li.pixel_um))
    side = min(side, max(shape))
    return TileGrid(shape, (side, side))


def _cells(shape: tuple[int, int], regions: float) -> TileGrid:
    """Return a grid with a power of two along each side, and room for that many regions of any shape."""
    cells = min(_MOST_CELLS, _CELLS_A_REGION * regions)
    wanted_side = max(2, math.sqrt(math.prod(shape) / cells))

    def cell_side(pixels: int) -> float:
        halvings = max(0, round(math.log2(pixels / wanted_side)))
        return float(pixels / 2**halvings)

    height, width = shape
    return TileGrid(shape, (cell_side(height), cell_side(width)))
