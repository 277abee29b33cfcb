"""Shares, groups and ratios of classes, for a core or a patient, each with its 90% interval."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.errors import FinegrainError
from .summary import Summary

_EXAMPLE = "such as: tumour = A + B; ratio = tumour / C > 0.5; A > 30"
CALL_COLOURS = {"above": "#D55E00", "below": "#0072B2", "undecided": "#999999", "": "#009E73"}


@dataclass(frozen=True)
class Measure:
    name: str
    classes: tuple[str, ...]
    per: tuple[str, ...] = ()  # the classes under a ratio's line; with none, it is a percentage of the tissue
    cut_off: float | None = None

    @property
    def unit(self) -> str:
        return "Ratio" if self.per else "% of tissue"


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None

    def call(self, cut_off: float | None) -> str:
        if cut_off is None or self.value is None:
            return ""
        if self.low is not None and self.low > cut_off:
            return "above"
        return "below" if self.high is not None and self.high < cut_off else "undecided"

    def words(self, digits: int = 0) -> str:
        if self.value is None:
            return "not known"
        if self.low is None:
            return f"{self.value:.{digits}f}"
        high = "∞" if self.high is None else f"{self.high:.{digits}f}"
        return f"{self.value:.{digits}f} ({self.low:.{digits}f} to {high})"


def measures_of(classes: Sequence[str], typed: Sequence[str] = ()) -> list[Measure]:
    """One for each class, then those typed as NAME = CLASS + CLASS / CLASS > CUT-OFF. Each part but the first
    class may be left out, and an earlier measure may stand for its classes."""
    measures = {name: Measure(name, (name,)) for name in classes}
    for text in filter(str.strip, typed):
        own = _parsed(text, measures)
        if own.name in measures and (own.classes, own.per) != (
            measures[own.name].classes,
            measures[own.name].per,
        ):
            raise FinegrainError(
                f"{own.name!r} already names a class or a measure. Give this one another name."
            )
        measures[own.name] = own
    return list(measures.values())


def _parsed(text: str, earlier: Mapping[str, Measure]) -> Measure:
    # A class's own name may hold + or /, so the names are matched, the longest first.
    one = "|".join(map(re.escape, sorted(earlier, key=len, reverse=True)))
    group = rf"\(?\s*(?:{one})(?:\s*\+\s*(?:{one}))*\s*\)?"
    found = re.fullmatch(
        rf"(?:([^=]+?)\s*=\s*)??(({group})(?:\s*/\s*({group}))?)\s*(?:(?:>=?|≥)\s*(\d+(?:[.,]\d+)?)\s*(%?))?",
        text.strip(),
        re.IGNORECASE,
    )
    if found is None:
        raise FinegrainError(f"{text!r} is no measure. Use {', '.join(earlier)}, {_EXAMPLE}")
    known = {name.casefold(): own for name, own in earlier.items()}
    over, under = (
        list(dict.fromkeys(known[name.casefold()] for name in re.findall(one, own or "", re.IGNORECASE)))
        for own in (found[3], found[4])
    )
    if len(over + under) > 1 and any(own.per for own in over + under):
        raise FinegrainError(f"{text!r} adds or divides a ratio. Write it in classes and groups.")
    above, below = (
        tuple(dict.fromkeys(name for own in side for name in own.classes)) for side in (over, under)
    )
    below = below or over[0].per
    if below and found[6]:
        raise FinegrainError(f"{text!r} is a ratio, so its cut-off is a plain number, such as 0.5.")
    name = found[1] or " / ".join(" + ".join(own.name for own in side) for side in (over, under) if side)
    return Measure(name, above, below, float(found[5].replace(",", ".")) if found[5] else None)


def estimate(measure: Measure, summaries: Sequence[Summary]) -> Estimate:
    """Measure these cores' tissue together. Margins add up, as if all cores and classes erred one way."""
    areas = defaultdict[str, float](float)
    margins = defaultdict[str, float](float)
    offsets = defaultdict[str, float](float)
    has_margins = True
    for summary in summaries:
        reviewed = summary.areas_mm2.reviewed
        mm2_a_point = summary.classified_mm2 / 100
        if not mm2_a_point:
            continue
        if any(reviewed.get(name) is None for name in (*measure.classes, *measure.per)):
            return Estimate(None)
        points = summary.share_margins.points
        centre_offset = summary.share_margins.centre_offset
        has_margins &= points is not None
        for name, area in reviewed.items():
            areas[name] += area or 0
            margins[name] += points[name] * mm2_a_point if points else 0
            offsets[name] += centre_offset[name] * mm2_a_point if centre_offset else 0

    def span(names: Collection[str]) -> tuple[float, float, float]:
        area = sum(areas.get(name, 0) for name in names)
        inside = sum(margins.get(name, 0) for name in names)
        margin = inside if len(names) < 2 else min(inside, sum(margins.values()) - inside)
        centre = area + sum(offsets.get(name, 0) for name in names)
        return area, max(0, min(area, centre - margin)), min(sum(areas.values()), max(area, centre + margin))

    above = set(measure.classes)
    below = set(measure.per or areas)
    if not span(below)[0]:
        return Estimate(None)
    if not measure.per:
        ends = [100 * own / sum(areas.values()) for own in span(above)]
    else:
        # What is on both sides of the line moves both together.
        both = span(above & below)
        over = span(above - below)
        under = span(below - above)
        ratios = [
            (shared + top) / (shared + bottom) if shared + bottom else math.inf
            for shared in both
            for top, bottom in zip(over, (under[0], under[2], under[1]), strict=True)
        ]
        ends = [ratios[0], min(ratios), max(ratios)]
    return Estimate(*(own if math.isfinite(own) else None for own in ends[: 3 if has_margins else 1]))


def source_of(summaries: Sequence[Summary]) -> str:
    kinds = {None: "no re-scans", "re-scans": "real re-scans", "simulated re-scans": "simulated re-scans"}
    words = list(dict.fromkeys(kinds[summary.fused_from] for summary in summaries))
    if any(summary.is_changed_by_hand for summary in summaries):
        words.append("changed by a pathologist")
    return "; ".join(words)
