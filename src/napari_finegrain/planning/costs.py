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
from .regions import Regions, areas, in_scan_order
from .settings import DEFAULT_TILE_PIXELS, Budget, Settings
from .tiles import TileGrid

_REGIONS_A_CORE = 12  # of all rounds, in up to 1 mm², and from there in proportion to the side
_ALL_REGIONS_WORTH = 0.002  # of the tissue, in accuracy, shared among the most regions that a plan may have
_MODE_WORTH = 0.0002
_CELLS_A_REGION = 20
_MOST_TILE_GAINS = 2**23  # tiles x modes


class Layout(NamedTuple):
    """Rectangles, and for each its position among the scan options."""

    boxes: Array
    options: Array

    @classmethod
    def of(cls, boxes: dict[int, Array]) -> Layout:
        counts = [len(own) for own in boxes.values()]
        return cls(
            np.concatenate([np.zeros((0, 4)), *boxes.values()]), np.repeat(np.array([*boxes], int), counts)
        )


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
        return self.frame_minutes / math.prod(self.grid.side) or self.pixel_cost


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
    hi_cost: float  # and cost, in surveys
    setup_penalty: SetupPenalty
    move_minutes: float = 0.0
    pays_setup: bool = True

    @property
    def timed(self) -> bool:
        return self.parts == "frames"

    @property
    def setups(self) -> dict[str, float]:
        """The minutes that it takes to change to each mode, by its name."""
        return {self.modes[own.mode].name: own.setup_minutes for own in self.scan_options if self.timed}

    def allowance(self, budget: Budget) -> float:
        return budget.amount if budget.unit == "min" else budget.amount / 100 * self.full

    def round_allowance(self, settings: Settings, done: int, spent: float) -> float:
        """For the next round."""
        limit = self.allowance(settings.budget)
        if done < len(settings.round_budgets):
            limit = min(limit, self.allowance(settings.round_budgets[done]))
        elif settings.uniform is None:
            limit *= share_so_far(limit / self.full * self.hi_cost, done, settings.rounds)
        return max(0.0, limit - spent)

    def percent(self, spent: float) -> float:
        return 100 * spent / self.full

    def spent(self, regions: Regions) -> float:
        return float(regions.minutes.sum() if self.timed else regions.costs.sum() * self.pixels)

    def regions(self, layout: Layout) -> Regions:
        columns = [tuple(vars(Regions.none()).values())]
        for k in np.unique(layout.options):
            option = self.scan_options[k]
            boxes = in_scan_order(layout.boxes[layout.options == k])
            minutes = areas(boxes) / math.prod(option.grid.side) * option.frame_minutes + self.move_minutes
            minutes[0] += option.setup_minutes * self.pays_setup
            costs = areas(boxes) * option.pixel_cost / self.pixels
            modes = np.full(len(boxes), option.mode, np.uint8)
            columns.append((boxes, modes, costs, minutes, np.zeros_like(modes)))
        return Regions(*(np.concatenate(column) for column in zip(*columns, strict=True)))


def share_so_far(surveys: float, done: int, rounds: int) -> float:
    """Of a budget of that many surveys, by the next round's end. Each round multiplies the cost alike."""
    if done + 1 >= rounds or not surveys:
        return 1.0
    return float(((1 + surveys) ** ((done + 1) / rounds) - 1) / surveys)


def with_rounding_margin(allowance: float) -> float:
    """Return the allowance, raised just enough that a rounding error cannot put a cost above it."""
    return allowance * (1 + 1e-12)


def fits(cost: float, allowance: float) -> bool:
    """Return whether the cost is within the allowance, rounding error aside."""
    return bool(cost <= with_rounding_margin(allowance))


def pixel_cost(mode: Mode, bands: int, li: Mode) -> float:
    return bands / len(li.bands) * round(li.pixel_um / mode.pixel_um, 9) ** 2


def mode_named(modes: tuple[Mode, ...], name: str) -> int:
    names = [mode.name.casefold() for mode in modes]
    if name.casefold() not in names:
        raise FinegrainError(f"The model has no mode {name!r}. It has {', '.join(m.name for m in modes)}.")
    return names.index(name.casefold())


def cost_model_for(model: Model, survey: Survey, tissue_pixels: int, settings: Settings) -> CostModel:
    instrument = settings.instrument
    li = model.li
    shape = survey.grid.shape
    modes = modes_on_offer(model, instrument)
    pixels = math.prod(shape)
    referenced = instrument is not None if settings.reference_band is None else settings.reference_band
    reference = li.bands[amide_index(li.bands) or 0]

    def to_acquire(mode: Mode) -> tuple[Band, ...]:
        bands = survey.missing_bands(mode)
        return (*bands, reference) if referenced and not set(bands) & set(li.bands) else bands

    useful = [k for k, mode in enumerate(modes) if k and survey.missing_bands(mode)]
    if settings.modes is not None:
        allowed = {mode_named(modes, name) for name in settings.modes}
        useful = [k for k in useful if k in allowed]
    useful.sort(key=lambda k: richness(modes[k]))
    bands = {k: to_acquire(modes[k]) for k in useful}
    costs = {k: pixel_cost(modes[k], len(bands[k]), li) for k in useful}
    hi_cost = pixel_cost(model.hi, len(model.hi.bands), li)
    most = round(_REGIONS_A_CORE * math.sqrt(max(1, tissue_pixels * survey.grid.pixel_mm2)))
    setup_penalty = SetupPenalty(
        _ALL_REGIONS_WORTH * tissue_pixels / most, _MODE_WORTH * tissue_pixels, most // settings.rounds
    )
    if instrument is None:
        in_regions = settings.policy == "gain" and settings.tile_um is None
        grid = (
            _cells(shape, most * pixels / max(1, tissue_pixels))
            if in_regions
            else _tiles(shape, settings, li)
        )
        if settings.modes is None and (
            settings.policy != "gain" or math.prod(grid.shape) * len(useful) > _MOST_TILE_GAINS
        ):
            asked = mode_named(modes, settings.uniform) if settings.uniform else 0
            useful = [k for k in useful if k < len(model.modes) or k == asked]
        options = tuple(ScanOption(k, bands[k], grid, costs[k]) for k in useful)
        parts: Literal["regions", "tiles"] = "regions" if in_regions else "tiles"
        return CostModel(modes, options, parts, pixels, hi_cost * pixels, hi_cost, setup_penalty)

    timed = instrument.match(modes, model.hi)

    def option(k: int, acquired: tuple[Band, ...]) -> ScanOption:
        down, across = (round(timed[k].frame / size, 9) for size in survey.grid.pixel_um)
        if min(down, across) < 1:
            raise FinegrainError(f"The frame of the mode {timed[k].name!r} is smaller than one LI pixel.")
        minutes = timed[k].frame_time * (len(acquired) if instrument.bands_cost_time else 1)
        return ScanOption(
            k, acquired, TileGrid(shape, (down, across)), costs.get(k, 0), minutes, timed[k].setup_time
        )

    richest = max(timed, key=lambda k: richness(modes[k]))
    whole = option(richest, modes[richest].bands)
    full = math.prod(whole.grid.shape) * whole.frame_minutes + whole.setup_minutes + instrument.move_time
    options = tuple(option(k, bands[k]) for k in useful if k in timed)
    pays_setup = not settings.shares_setup
    return CostModel(
        modes, options, "frames", pixels, full, hi_cost, setup_penalty, instrument.move_time, pays_setup
    )


def _tiles(shape: tuple[int, int], settings: Settings, li: Mode) -> TileGrid:
    side = DEFAULT_TILE_PIXELS if settings.tile_um is None else max(1, round(settings.tile_um / li.pixel_um))
    side = min(side, max(shape))
    return TileGrid(shape, (side, side))


def _cells(shape: tuple[int, int], regions: float) -> TileGrid:
    """A power of two along each side, with room for that many regions of any shape."""
    side = max(2, math.sqrt(math.prod(shape) / min(2**13, _CELLS_A_REGION * regions)))
    down, across = (size / 2 ** max(0, round(math.log2(size / side))) for size in shape)
    return TileGrid(shape, (down, across))
