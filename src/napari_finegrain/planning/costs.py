"""What each mode would cost on one stack.

Cost is bands x pixels, counted here in LI pixels' worth. With an instrument, plans spend minutes.
"""

import math
from dataclasses import dataclass

from ..core.bands import Band
from ..core.errors import FinegrainError
from ..core.modes import Mode, richness
from ..model.trained import Model
from ..scan.preprocess import amide_index
from ..scan.survey import Survey
from .settings import DEFAULT_TILE_PIXELS, Budget, Settings
from .tiles import TileGrid


@dataclass(frozen=True)
class ScanOption:
    mode: int
    bands: tuple[Band, ...]  # those to acquire
    grid: TileGrid
    pixel_cost: float  # of re-scanning one LI pixel
    frame_minutes: float = 0.0
    setup_minutes: float = 0.0


@dataclass(frozen=True)
class CostModel:
    scan_options: tuple[ScanOption, ...]  # from the poorest mode to the richest
    full: float  # what a full HI scan would spend
    move_minutes: float | None  # None without an instrument

    @property
    def timed(self) -> bool:
        return self.move_minutes is not None

    def allowance(self, budget: Budget) -> float:
        return budget.amount if budget.unit == "min" else budget.amount / 100 * self.full

    def percent(self, spent: float) -> float:
        return 100 * spent / self.full


def fits(cost: float, allowance: float) -> float:
    """Zero or more if the cost is within the allowance, rounding error aside."""
    return allowance * (1 + 1e-12) - cost


def pixel_cost(mode: Mode, bands: int, li: Mode) -> float:
    return bands / len(li.bands) * round(li.pixel_um / mode.pixel_um, 9) ** 2


def mode_named(model: Model, name: str) -> int:
    names = [mode.name.casefold() for mode in model.modes]
    if name.casefold() not in names:
        raise FinegrainError(
            f"The model has no mode {name!r}. It has {', '.join(m.name for m in model.modes)}."
        )
    return names.index(name.casefold())


def cost_model_for(model: Model, survey: Survey, settings: Settings) -> CostModel:
    instrument, li, (height, width) = settings.instrument, model.li, survey.grid.shape
    referenced = instrument is not None if settings.reference_band is None else settings.reference_band
    reference = li.bands[amide_index(li.bands) or 0]

    def to_acquire(mode: Mode) -> tuple[Band, ...]:
        bands = survey.missing_bands(mode)
        return (*bands, reference) if referenced and not set(bands) & set(li.bands) else bands

    useful = [k for k, mode in enumerate(model.modes) if k and survey.missing_bands(mode)]
    if settings.modes is not None:
        allowed = {mode_named(model, name) for name in settings.modes}
        useful = [k for k in useful if k in allowed]
    useful.sort(key=lambda k: richness(model.modes[k]))
    bands = {k: to_acquire(model.modes[k]) for k in useful}
    costs = {k: pixel_cost(model.modes[k], len(bands[k]), li) for k in useful}
    if instrument is None:
        side = (
            DEFAULT_TILE_PIXELS if settings.tile_um is None else max(1, round(settings.tile_um / li.pixel_um))
        )
        side = min(side, max(height, width))
        grid = TileGrid((height, width), (side, side))
        full = pixel_cost(model.hi, len(model.hi.bands), li) * height * width
        return CostModel(tuple(ScanOption(k, bands[k], grid, costs[k]) for k in useful), full, None)

    timed = instrument.match(model.modes)

    def option(k: int, acquired: tuple[Band, ...]) -> ScanOption:
        down, across = (round(timed[k].frame / size, 9) for size in survey.grid.pixel_um)
        if min(down, across) < 1:
            raise FinegrainError(f"The frame of the mode {timed[k].name!r} is smaller than one LI pixel.")
        minutes = timed[k].frame_time * (len(acquired) if instrument.bands_cost_time else 1)
        grid = TileGrid((height, width), (down, across))
        return ScanOption(k, acquired, grid, costs.get(k, 0), minutes, timed[k].setup_time)

    richest = max(timed, key=lambda k: richness(model.modes[k]))
    whole = option(richest, model.modes[richest].bands)
    full = math.prod(whole.grid.shape) * whole.frame_minutes + whole.setup_minutes + instrument.move_time
    return CostModel(tuple(option(k, bands[k]) for k in useful if k in timed), full, instrument.move_time)
