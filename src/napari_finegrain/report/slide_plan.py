"""One plan for a whole slide, in the order in which the operator scans it, and its sheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .array_layout import places_of
from .plan_table import PlanRow
from .sheet import SheetCore, write_sheet
from .study_summary import CoreSummary, SlidePlan


def slide_plan(name: str, cores: Sequence[CoreSummary]) -> SlidePlan:
    """Group the regions by round and mode, there and back along the array's rows.

    A mode is set up once a round, and its first region to scan pays for that.
    """
    places = dict(zip(cores, places_of([core.name for core in cores]), strict=True))

    def along_the_rows(core: CoreSummary) -> tuple[int, int]:
        row, col = places[core]
        return row, -col if row % 2 else col

    regions = [region for core in sorted(cores, key=along_the_rows) for region in _without_setup(core)]
    regions.sort(key=lambda region: (region["later"], -region["pixel_um"], region["mode"]))
    setups: dict[str, float] = {}
    for core in cores:
        setups |= core.summary.setup_minutes if core.summary else {}
    _add_setups(sorted(regions, key=lambda region: region["is_back"]), setups)
    return SlidePlan(name, cores, regions)


def _without_setup(core: CoreSummary) -> list[PlanRow]:
    summary = core.summary
    if summary is None:
        return []
    regions = []
    for row in core.regions:
        is_back = summary.rescans is not None and row["region"] not in summary.rescans.to_scan
        later = row["round"] - summary.round
        regions.append({"core": core.name, **row, "later": later, "is_back": is_back, "slide": core.slide})
    if not summary.settings.shares_setup:
        _add_setups(regions, {mode: -minutes for mode, minutes in summary.setup_minutes.items()})
    return regions


def _add_setups(regions: Sequence[PlanRow], setups: Mapping[str, float]) -> None:
    set_up = set()
    for region in regions:
        run = region["later"], region["mode"]
        if "minutes" in region and run not in set_up:
            region["minutes"] += setups.get(region["mode"], 0)
            set_up.add(run)


def write_slide_sheet(path: Path, title: str, slide: SlidePlan, pictures: Mapping[CoreSummary, str]) -> None:
    places = places_of([core.name for core in slide.cores])
    on_sheet = [
        SheetCore(core.name, pictures[core], core.summary.input.box_um, place)
        for core, place in zip(slide.cores, places, strict=True)
        if core.summary
    ]
    summaries = [core.summary for core in slide.cores if core.summary]
    instruments = [summary.settings.instrument for summary in summaries if summary.settings.instrument]
    notes = []
    if back := len(slide.regions) - len(slide.to_scan):
        notes.append(f"Not listed, because they have come back: {back} of the plan's regions.")
    if waiting := [core.name for core in slide.cores if core.status in ("interrupted", "failed")]:
        notes.append(f"Not listed, because they have no results yet: {', '.join(waiting)}.")
    if remounted := sum(bool(summary.settings.landmarks) for summary in summaries):
        notes.append(f"The positions of {remounted} of {len(summaries)} cores follow landmarks.")
    notes += dict.fromkeys(
        " ".join(summary.model.caveats) for summary in summaries if summary.model.simulated
    )
    untimed = {region["core"] for region in slide.to_scan if "minutes" not in region}
    if instruments and untimed:
        notes.append(
            f"The minutes leave out {len(untimed)} of the cores, which were planned with no instrument."
        )
    write_sheet(path, title, on_sheet, slide.to_scan, instruments[0] if instruments else None, notes)
