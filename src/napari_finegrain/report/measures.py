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
        if self.high is not None and self.high < cut_off:
            return "below"
        return "undecided"

    def words(self, digits: int = 0) -> str:
        if self.value is None:
            return "not known"
        if self.low is None:
            return f"{self.value:.{digits}f}"
        high = "∞" if self.high is None else f"{self.high:.{digits}f}"
        return f"{self.value:.{digits}f} ({self.low:.{digits}f} to {high})"


def measures_of(classes: Sequence[str], typed: Sequence[str] = ()) -> list[Measure]:
    """Return a measure for each class, and then those that were typed.

    They are typed as NAME = CLASS + CLASS / CLASS > CUT-OFF. Each part but the first class may be left out,
    and an earlier measure may stand for its classes.
    """
    measures = {name: Measure(name, (name,)) for name in classes}
    for text in filter(str.strip, typed):
        measure = _parsed(text, measures)
        namesake = measures.get(measure.name)
        if namesake and (measure.classes, measure.per) != (namesake.classes, namesake.per):
            raise FinegrainError(
                f"{measure.name!r} already names a class or a measure. Give this one another name."
            )
        measures[measure.name] = measure
    return list(measures.values())


def _parsed(text: str, earlier: Mapping[str, Measure]) -> Measure:
    # A class's own name may hold + or /, so the names are matched, the longest first.
    any_name = "|".join(map(re.escape, sorted(earlier, key=len, reverse=True)))
    group = rf"\(?\s*(?:{any_name})(?:\s*\+\s*(?:{any_name}))*\s*\)?"
    match = re.fullmatch(
        r"(?:(?P<name>[^=]+?)\s*=\s*)??"
        rf"(?P<over>{group})(?:\s*/\s*(?P<under>{group}))?\s*"
        r"(?:(?:>=?|≥)\s*(?P<cut_off>\d+(?:[.,]\d+)?)\s*(?P<percent>%?))?",
        text.strip(),
        re.IGNORECASE,
    )
    if match is None:
        raise FinegrainError(f"{text!r} is no measure. Use {', '.join(earlier)}, {_EXAMPLE}")
    known = {name.casefold(): measure for name, measure in earlier.items()}

    def terms_in(side: str) -> list[Measure]:
        names = re.findall(any_name, side, re.IGNORECASE)
        return list(dict.fromkeys(known[name.casefold()] for name in names))

    over = terms_in(match["over"])
    under = terms_in(match["under"] or "")
    if len(over + under) > 1 and any(term.per for term in over + under):
        raise FinegrainError(f"{text!r} adds or divides a ratio. Write it in classes and groups.")
    above = _classes_in(over)
    below = _classes_in(under) or over[0].per
    if below and match["percent"]:
        raise FinegrainError(f"{text!r} is a ratio, so its cut-off is a plain number, such as 0.5.")
    sums = [" + ".join(term.name for term in terms) for terms in (over, under) if terms]
    name = match["name"] or " / ".join(sums)
    cut_off = float(match["cut_off"].replace(",", ".")) if match["cut_off"] else None
    return Measure(name, above, below, cut_off)


def _classes_in(terms: Sequence[Measure]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for name in term.classes))


def estimate(measure: Measure, summaries: Sequence[Summary]) -> Estimate:
    """Measure these cores' tissue together. Margins add up, as if all cores and classes erred one way."""
    areas = defaultdict[str, float](float)
    margins = defaultdict[str, float](float)
    offsets = defaultdict[str, float](float)
    has_margins = True
    for summary in summaries:
        reviewed = summary.areas_mm2.reviewed
        mm2_per_point = summary.classified_mm2 / 100
        if not mm2_per_point:
            continue
        if any(reviewed.get(name) is None for name in (*measure.classes, *measure.per)):
            return Estimate(None)
        points = summary.share_margins.points
        centre_offset = summary.share_margins.centre_offset
        has_margins &= points is not None
        for name, area in reviewed.items():
            areas[name] += area or 0
            margins[name] += points[name] * mm2_per_point if points else 0
            offsets[name] += centre_offset[name] * mm2_per_point if centre_offset else 0

    def span(names: Collection[str]) -> tuple[float, float, float]:
        """Return these classes' area, and the low and high ends of its interval, in mm²."""
        area = sum(areas.get(name, 0) for name in names)
        inside = sum(margins.get(name, 0) for name in names)
        margin = inside if len(names) < 2 else min(inside, sum(margins.values()) - inside)
        centre = area + sum(offsets.get(name, 0) for name in names)
        low = max(0, min(area, centre - margin))
        high = min(sum(areas.values()), max(area, centre + margin))
        return area, low, high

    above = set(measure.classes)
    below = set(measure.per or areas)
    if not span(below)[0]:
        return Estimate(None)
    if not measure.per:
        ends = [100 * area / sum(areas.values()) for area in span(above)]
    else:
        # What is on both sides of the line moves both together.
        both = span(above & below)
        over, over_low, over_high = span(above - below)
        under, under_low, under_high = span(below - above)
        ratios = [
            (shared + top) / (shared + bottom) if shared + bottom else math.inf
            for shared in both
            for top, bottom in ((over, under), (over_low, under_high), (over_high, under_low))
        ]
        ends = [ratios[0], min(ratios), max(ratios)]
    value, low, high = (end if math.isfinite(end) else None for end in ends)
    return Estimate(value, low, high) if has_margins else Estimate(value)


def source_of(summaries: Sequence[Summary]) -> str:
    kinds = {None: "no re-scans", "re-scans": "real re-scans", "simulated re-scans": "simulated re-scans"}
    words = list(dict.fromkeys(kinds[summary.fused_from] for summary in summaries))
    if any(summary.is_changed_by_hand for summary in summaries):
        words.append("changed by a pathologist")
    return "; ".join(words)
