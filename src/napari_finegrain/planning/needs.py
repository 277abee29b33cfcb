"""What a re-scan in each mode adds to the survey, in the pathologist's words and in colour."""

from typing import NamedTuple

from ..model.trained import Model
from .regions import Regions

_SHADES = {
    "more bands": ("#56B4E9", "#0072B2", "#332288"),
    "finer pixels": ("#F0E442", "#B8A820", "#776600"),
    "more bands and finer pixels": ("#ACE5CE", "#44AA99", "#117733", "#00441B"),
    "nothing": ("#999999",),
}


def mode_needs(model: Model, start: int) -> list[str]:
    survey, needs = model.modes[start], []
    for mode in model.modes:
        added = []
        if set(mode.bands) - set(survey.bands):
            added.append("more bands")
        if mode.scale > survey.scale:
            added.append("finer pixels")
        needs.append(" and ".join(added) or "nothing")
    return needs


def mode_colours(model: Model, start: int) -> list[str]:
    """One hue for each need, darker as the modes get richer."""
    needs = mode_needs(model, start)
    return [_SHADES[need][min(needs[:k].count(need), len(_SHADES[need]) - 1)] for k, need in enumerate(needs)]


class LegendEntry(NamedTuple):
    colour: str
    need: str
    label: str
    regions: int
    cost: float
    minutes: float


def plan_legend(model: Model, start: int, regions: Regions) -> list[LegendEntry]:
    """An entry for each mode that the plan uses."""
    modes = enumerate(zip(mode_colours(model, start), mode_needs(model, start), model.modes, strict=True))
    return [
        LegendEntry(
            colour, need, mode.label, int(own.sum()), regions.costs[own].sum(), regions.minutes[own].sum()
        )
        for k, (colour, need, mode) in modes
        if (own := regions.modes == k).any()
    ]
