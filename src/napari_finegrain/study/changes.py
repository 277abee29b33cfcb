"""The changes to a study that need no network: its measures, and a slide's landmarks."""

from collections.abc import Sequence
from pathlib import Path

from ..core.progress import Progress, silent
from ..scan.stage import Landmark, fit_landmarks
from ..store.study_record import Slide, read_study
from ..store.study_tables import write_tables
from .folders import record_in
from .remounting import core_landmarks
from .running import Outcome, carry_out, only_run_in


def set_measures(study: Path, measures: Sequence[str]) -> Outcome:
    read_study(study)  # It refuses a folder that is no study, before any lock is made in it.
    with only_run_in(study):
        record = read_study(study)
        return Outcome(write_tables(study, record.model_copy(update={"measures": tuple(measures)})))


def set_landmarks(
    study: Path,
    landmarks: Sequence[Landmark],
    slide: str | None = None,
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> Outcome:
    """Each landmark has its stage position at the survey, and today. The slide's plans stay."""
    name = read_study(study).slide_named(slide).name
    points = tuple((float(y), float(x), float(now_y), float(now_x)) for y, x, now_y, now_x in landmarks)
    if points:
        fit_landmarks(points)
    with only_run_in(study):
        record = read_study(study)
        cores = []
        for core in record.cores:
            if core.row.slide == name:
                if stored := record_in(study / core.folder):
                    core_landmarks(
                        points, stored.input, stored.settings
                    )  # It refuses a core with no position.
                core = core.ordering(landmarks=points)
            cores.append(core)
        slides = [Slide(name=name, landmarks=points) if old.name == name else old for old in record.slides]
        record = record.model_copy(update={"cores": tuple(cores), "slides": tuple(slides)})
        return carry_out(study, record, device=device, progress=progress)
