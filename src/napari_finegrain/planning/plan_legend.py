"""What a re-scan in each mode adds to the survey, in the pathologist's words and in colour."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.maps import Analysis
from ..core.bands import band_names
from ..core.modes import Mode, richness
from .planner import Plan

_SHADES = {  # from light to dark
    "more bands": ("#E0B080", "#A86428", "#6B3A10"),
    "finer pixels": ("#B8C4D0", "#7488A0", "#44566B"),
    "more bands and finer pixels": ("#C6F000", "#7CC400", "#2E9400", "#0A5C14"),
    "nothing": ("#999999",),
}
_MOST_NAMED_BANDS = 5


def survey_need(analysis: Analysis, mode: Mode) -> str:
    """Return what a mode adds to the survey, in words. It is a key of `_SHADES`."""
    before = analysis.model.modes[analysis.survey.start]
    added = []
    if set(mode.bands) - set(before.bands):
        added.append("more bands")
    if mode.scale > before.scale:
        added.append("finer pixels")
    return " and ".join(added) if added else "nothing"


def mode_colours(analysis: Analysis, modes: Mapping[int, Mode]) -> dict[int, str]:
    """Return a colour for each mode's key: one hue for each need, darker as these modes get richer."""
    colours = {}
    for need, shades in _SHADES.items():
        keys = [key for key, mode in modes.items() if survey_need(analysis, mode) == need]
        keys.sort(key=lambda key: richness(modes[key]))
        places = np.linspace(0, len(shades) - 1, len(keys))
        if len(keys) == 1:
            places[0] = len(shades) // 2
        for key, place in zip(keys, places, strict=True):
            colours[key] = _shade_at(place, shades)
    return colours


def _shade_at(place: float, shades: Sequence[str]) -> str:
    """Return the colour at a position among the shades, which may lie between two of them."""
    rgb = np.array([list(bytes.fromhex(shade.removeprefix("#"))) for shade in shades])
    red, green, blue = (round(np.interp(place, range(len(shades)), channel)) for channel in rgb.T)
    return f"#{red:02x}{green:02x}{blue:02x}"


def scan_label(analysis: Analysis, mode: Mode) -> str:
    """Return a mode's label, which names the bands to acquire if they are few."""
    bands = analysis.survey.missing_bands(mode)
    if 0 < len(bands) <= _MOST_NAMED_BANDS:
        return f"{band_names(bands)} at {mode.pixel_um:.3g} µm"
    return mode.label


class LegendEntry(NamedTuple):
    colour: str
    need: str
    label: str
    regions: int
    cost: float
    minutes: float
    later: int  # how many rounds after the plan's first


def plan_legend(analysis: Analysis, plan: Plan) -> list[LegendEntry]:
    """Return an entry for each mode of each round."""
    colours = mode_colours(analysis, plan.scans)
    keys = sorted(plan.scans, key=lambda key: richness(plan.scans[key]))
    entries = []
    for later, regions in enumerate(plan.regions.by_round()):
        for key in keys:
            in_mode = regions.modes == key
            if not in_mode.any():
                continue
            entry = LegendEntry(
                colour=colours[key],
                need=survey_need(analysis, plan.scans[key]),
                label=scan_label(analysis, plan.scans[key]),
                regions=int(in_mode.sum()),
                cost=regions.costs[in_mode].sum(),
                minutes=regions.minutes[in_mode].sum(),
                later=later,
            )
            entries.append(entry)
    return entries
