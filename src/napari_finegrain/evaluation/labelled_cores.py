"""Labelled cores, analysed from LI alone."""

from collections import Counter
from dataclasses import dataclass, replace

from ..analysis.maps import Analysis, run_analysis
from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..io.classes_table import as_in_table
from ..io.cores_table import CoresTable
from ..model.trained import Model
from ..networks.runtime import Runtime
from ..scan.stack import Stack
from ..scan.survey import load_survey
from ..training.data.reading import CoreReader, open_core, patients_of
from ..training.recipe import TrainOptions


@dataclass(frozen=True, eq=False)
class LabelledCore:
    name: str
    patient: str
    analysis: Analysis
    hi: Stack
    labels: Array  # HI grid: 1 for the model's first class, and so on


def load_labelled_cores(
    model: Model,
    table: CoresTable,
    runtime: Runtime,
    seen: frozenset[str] = frozenset(),
    details: TrainOptions = TrainOptions(),  # noqa: B008 (frozen)
    progress: Progress = silent,
) -> tuple[list[LabelledCore], list[str]]:
    """Return the analysed cores, and the names of those left out for a fingerprint that was `seen`."""
    labelled_cores = []
    left_out = []
    classes = as_in_table(model.classes, table.classes)
    patients = patients_of(table.cores)
    name_counts = Counter(row.name for row in table.cores)
    for done, row in enumerate(table.cores):
        name = row.name if name_counts[row.name] == 1 else f"{row.name} on {row.slide}"
        progress(done / len(table.cores), "Analysing the cores")
        core = open_core(row, replace(details, li_bands=model.li.bands))
        reader = CoreReader(core, model.li, model.hi, classes, model.card.sampling)
        if reader.fingerprint() in seen:
            left_out.append(name)
            continue
        analysis = analysed(model, reader.li_stack(), runtime)
        labelled_cores.append(LabelledCore(name, patients[done], analysis, core.hi, reader.labels()))
    return labelled_cores, left_out


def analysed(model: Model, li: Stack, runtime: Runtime) -> Analysis:
    return run_analysis(model, load_survey(li, model.modes, model.card.sampling), runtime)
