"""A reviewed core's corrections as a row of a training table, so that unfamiliar tissue becomes familiar."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...analysis.rescanned import mode_bands
from ...core.errors import FinegrainError
from ...core.scratch import scratch
from ...core.windows import Window
from ...io.atomic_folder import atomic_folder
from ...io.cores_table import Core
from ...io.files import safe_name
from ...io.ome_writer import write_map, write_stack
from ...rescan.patches import PlacedRescans
from ...rescan.sources import Rescans, SimulatedRescans
from ...review.case import Case
from ...scan.stack import Stack
from .reading import CORRECTIONS


def write_corrections(case: Case, folder: Path) -> Core:
    """Write the survey, the HI data and the pathologist's classes into `folder`. Return their row."""
    analysis = case.analysis
    corrected = case.marks.classes
    model = analysis.model
    grid = analysis.survey.grid
    if corrected is None or case.marks.core_excluded:
        raise FinegrainError(f"{case.name} has no corrections yet. Mark some tissue in the Review tab.")
    rescans: Rescans = PlacedRescans(analysis, case.delivered)
    if case.hi is not None:
        rescans = SimulatedRescans.everywhere(analysis, case.hi, model.hi)
    wanted = replace(model.hi, bands=analysis.survey.missing_bands(model.hi))
    full_scans = {key: mode for key, mode in rescans.scans.items() if mode.covers(wanted)}
    if wanted.bands and not np.isin(rescans.modes[corrected.touched], list(full_scans)).any():
        raise FinegrainError(
            f"Training needs a full (HI) scan of the corrected tissue. Open {case.name}'s HI stack, or "
            "re-scan those regions at HI and add the files."
        )
    scale = model.hi.scale
    hi = scratch((len(model.hi.bands), grid.shape[0] * scale, grid.shape[1] * scale), np.float32)
    for window in Window.whole(grid.shape).tiles(128):
        pieces = (piece for mode in full_scans.values() for piece in rescans.pieces(window, mode))
        hi[:, *window.slices(scale)] = mode_bands(model, analysis.survey, model.hi, pieces, window)
    li = analysis.survey.read(model.li.bands, Window.whole(grid.shape), 1, model.card.sampling)
    li_stack = Stack(li, model.li.bands, grid.pixel_um, analysis.survey.stack.signal)
    fine_pixel_um = grid.fine_pixel_um(scale)
    stem = safe_name(case.title)
    li_file = folder / f"{stem}_li.ome.tif"
    hi_file = folder / f"{stem}_hi.ome.tif"
    labels_file = folder / f"{stem}{CORRECTIONS}"
    with atomic_folder(folder) as draft:
        write_stack(draft / li_file.name, li_stack)
        write_stack(
            draft / hi_file.name,
            replace(li_stack, data=hi, bands=model.hi.bands, pixel_size_um=fine_pixel_um),
        )
        write_map(draft / labels_file.name, corrected, fine_pixel_um, name="classes set by the pathologist")
    return Core(f"{case.title} (corrections)", case.patient or case.name, "", li_file, hi_file, labels_file)
