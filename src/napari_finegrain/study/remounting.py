"""A slide's landmarks in each of its cores. They move the plan's stage positions, and nothing is computed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import FinegrainError
from ..io.atomic_folder import atomic_folder
from ..planning.settings import Settings
from ..report.plan_table import plan_columns, write_plan_csv
from ..report.sheet import picture_in, write_core_sheet
from ..review.facts import ScanFacts
from ..review.record import Order
from ..scan.stage import Landmark, stage_of
from ..store.folder import FORMAT_VERSION
from ..store.names import SHEET, TISSUE
from ..store.record_files import read_rounds, read_stored_record, read_summary, write_record_and_summary
from ..store.rescan_files import write_rounds


def core_landmarks(on_slide: Sequence[Landmark], scan: ScanFacts, settings: Settings) -> tuple[Landmark, ...]:
    """Turn each landmark's stage position at the survey into a place on this core's survey."""
    survey = scan.empty_stack
    if on_slide and survey.origin_um is None and survey.in_file_um is None:
        raise FinegrainError(
            f"{scan.file or 'A survey'} states no stage position, so the slide's landmarks cannot serve it. "
            "Give each core's landmarks in its own review."
        )
    stage = stage_of(survey, settings.instrument.directions if settings.instrument else None)
    landmarks = []
    for then_y, then_x, now_y, now_x in on_slide:
        y, x = stage.to_image(np.array([then_y, then_x])).tolist()
        landmarks.append((y, x, now_y, now_x))
    return tuple(landmarks)


def remount(folder: Path, order: Order) -> bool:
    """Bring a core to an order that differs only in its landmarks. Return False if more must be done."""
    with atomic_folder(folder, parents=False) as draft:
        stored = read_stored_record(folder)
        with_new_landmarks = stored.taken_order.model_copy(update={"landmarks": order.landmarks})
        is_enough = with_new_landmarks == order and stored.model.digest == order.model
        if not is_enough or stored.format_version < FORMAT_VERSION or stored.taken_order == order:
            return False
        landmarks = core_landmarks(order.landmarks or (), stored.input, stored.settings)
        settings = stored.settings.changed(landmarks=landmarks)
        summary = read_summary(folder).model_copy(update={"settings": settings})
        *earlier, last = read_rounds(folder, stored)
        last = replace(last, landmarks=landmarks)
        write_rounds(draft, [*earlier, last])
        write_plan_csv(draft / "plan.csv", plan_columns(last, stored.input.empty_stack))
        picture = picture_in(folder / TISSUE)
        write_core_sheet(draft / SHEET, last, summary, picture, is_painted="rescan" in stored.marks["maps"])
        write_record_and_summary(
            draft, stored.model_copy(update={"order": order, "settings": settings}), summary
        )
    return True
