"""What a re-scan in each mode adds to the survey, in the pathologist's words and in colour."""

from collections.abc import Mapping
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
    before = analysis.model.modes[analysis.survey.start]
    added = []
    if set(mode.bands) - set(before.bands):
        added.append("more bands")
    if mode.scale > before.scale:
        added.append("finer pixels")
    return " and ".join(added) or "nothing"


def mode_colours(analysis: Analysis, modes: Mapping[int, Mode]) -> dict[int, str]:
    """One hue for each need, darker as these modes get richer."""
    colours = {}
    for need, shades in _SHADES.items():
        keys = [key for key, mode in modes.items() if survey_need(analysis, mode) == need]
        channels = np.array([list(bytes.fromhex(shade[1:])) for shade in shades]).T
        places = (
            np.linspace(0, len(shades) - 1, len(keys)) if len(keys) > 1 else [len(shades) // 2] * len(keys)
        )
        for key, place in zip(sorted(keys, key=lambda key: richness(modes[key])), places, strict=True):
            own = (round(np.interp(place, range(len(shades)), channel)) for channel in channels)
            colours[key] = f"#{bytes(own).hex()}"
    return colours


def scan_label(analysis: Analysis, mode: Mode) -> str:
    """The bands to acquire are named, if they are few."""
    bands = analysis.survey.missing_bands(mode)
    return (
        f"{band_names(bands)} at {mode.pixel_um:.3g} µm"
        if 0 < len(bands) <= _MOST_NAMED_BANDS
        else mode.label
    )


class LegendEntry(NamedTuple):
    colour: str
    need: str
    label: str
    regions: int
    cost: float
    minutes: float
    later: int  # how many rounds after the plan's first


def plan_legend(analysis: Analysis, plan: Plan) -> list[LegendEntry]:
    """An entry for each mode of each round."""
    colours = mode_colours(analysis, plan.scans)
    entries = []
    for later, regions in enumerate(plan.regions.by_round()):
        for key, mode in sorted(plan.scans.items(), key=lambda pair: richness(pair[1])):
            if (own := regions.modes == key).any():
                words = colours[key], survey_need(analysis, mode), scan_label(analysis, mode)
                sums = int(own.sum()), regions.costs[own].sum(), regions.minutes[own].sum()
                entries.append(LegendEntry(*words, *sums, later))
    return entries
