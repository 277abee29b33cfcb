"""The rounds, run on an instrument that Python can drive."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path

from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.bands import Band
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..networks.runtime import computing_on
from ..planning.settings import Settings
from ..report.plan_table import plan_columns
from ..rescan.rounds import with_round
from ..review.case import Case
from ..review.changing import new_case, with_rescans
from ..review.reviewer import Review, Reviewer
from ..scan.stack import Stack
from ..store.saving import check_destination, save


@dataclass(frozen=True)
class ScanRequest:
    """One region to scan, as a row of plan.csv has it. Lengths are in µm."""

    region: str
    round: int
    x_um: float
    y_um: float
    width_um: float
    height_um: float
    stage_x_um: float
    stage_y_um: float
    stage_centre_x_um: float
    stage_centre_y_um: float
    pixel_um: float
    bands: tuple[Band, ...]


def scan_in_rounds(
    analysis: Analysis,
    scan: Callable[[list[ScanRequest]], Iterable[Stack | Array]],
    settings: Settings | None = None,
    folder: str | Path | None = None,
    *,
    progress: Progress = silent,
) -> Review:
    """Plan a round, have it scanned, fuse it, and plan the next, until the budget is spent.

    Parameters
    ----------
    analysis : Analysis
        From `analyze`.
    scan : callable
        Called with each round's regions, in scan order. It returns or yields one scan for each, in that
        order: a `Stack`, or a (band, row, col) array of absorbance in the region's bands and pixel size.
    settings : Settings, optional
        Its `rounds` share its `budget`.
    folder : path, optional
        A review folder, saved before and after each round. If `scan` fails, what it had yielded is kept.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.

    Returns
    -------
    Review
        `fused.classes` is on the HI grid, and `case.rounds` are the rounds that were scanned.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> core = fg.simulate_core(3, side=32)
    >>> def scan(requests):
    ...     for region in requests:  # drive the instrument here
    ...         box = region.y_um, region.x_um, region.height_um, region.width_um
    ...         yield core.hi.crop(*(round(length / 1.1) for length in box))
    >>> from napari_finegrain import sample
    >>> analysis = fg.analyze(fg.load_model(sample.MODEL), core.li)
    >>> review = fg.scan_in_rounds(analysis, scan, fg.Settings(budget="2%", rounds=2))
    >>> len(review.case.rounds), review.fused.classes.shape
    (2, (320, 320))
    """
    with computing_on(analysis.runtime.device):
        return _scan_in_rounds(analysis, scan, settings, folder, progress)


def _scan_in_rounds(
    analysis: Analysis,
    scan: Callable[[list[ScanRequest]], Iterable[Stack | Array]],
    settings: Settings | None,
    folder: str | Path | None,
    progress: Progress,
) -> Review:
    reviewer = Reviewer()
    if folder is not None:
        check_destination(Path(folder), new_analysis=True)

    def kept(review: Review) -> Review:
        """Return the review with its round handed out, and save it if there is a folder."""
        if folder is not None:
            return save(review, Path(folder), reviewer).review
        rounds = with_round(review.case.rounds, review.round)
        return replace(review, case=replace(review.case, rounds=rounds, wants_next_round=False))

    def scanned(draft: Review, round_progress: Progress) -> Case:
        review = kept(draft)
        stacks = list[Stack]()
        requests = _requests(review)
        case = review.case
        try:
            for request, image in zip(requests, scan(requests), strict=False):
                round_progress(0.5 * len(stacks) / len(requests), "Scanning")
                if isinstance(image, Stack):
                    stack = image
                else:
                    stack = Stack(image, request.bands, (request.pixel_um, request.pixel_um))
                stacks.append(replace(stack, name=request.region))
        finally:
            if stacks:
                case = replace(
                    with_rescans(case, stacks, part(round_progress, 0.5, 1)), wants_next_round=False
                )
                case = kept(reviewer.plan(case)).case
        if len(stacks) < len(requests):
            raise FinegrainError(f"The scan function gave {len(stacks)} scans for {len(requests)} regions.")
        return case

    start = replace(new_case(analysis), settings=settings or Settings())
    first = reviewer.plan(start, part(progress, 0, 0.1))
    case = reviewer.run_rounds(first, scanned, part(progress, 0.1, 1))
    return reviewer.plan(case) if case.rounds else kept(first)


def _requests(review: Review) -> list[ScanRequest]:
    columns = plan_columns(review.round, review.case.analysis.survey.stack)
    columns["bands"] = [review.round.scans[key].bands for key in review.round.regions.modes.tolist()]
    ordered_columns = [columns[field.name] for field in fields(ScanRequest)]
    return [ScanRequest(*row) for row in zip(*ordered_columns, strict=True)]
