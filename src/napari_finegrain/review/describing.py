"""The facts of a model and a survey that are in memory."""

from pathlib import Path

from ..model.caveats import model_caveats
from ..model.file import model_digest
from ..model.trained import Model
from ..networks.runtime import Runtime
from ..scan.survey import Survey
from .facts import ModelFacts, Placement, ScanFacts, TrainingFacts


def model_facts(model: Model, survey: Survey) -> ModelFacts:
    card = model.card
    training = TrainingFacts(
        survey=model.li.label,
        full_scan=model.hi.label,
        patients=card.patients,
        held_out_cores=card.held_out_cores,
        taught=model.taught is not None,
        recalibrated=any("were recalibrated" in note for note in card.notes),
    )
    return ModelFacts(
        digest=model_digest(model),
        simulated=card.simulated,
        facts=training,
        caveats=tuple(model_caveats(model, survey.start)),
        classes=model.classes,
    )


def scan_facts(model: Model, survey: Survey, runtime: Runtime, source: Path | None) -> ScanFacts:
    return ScanFacts(
        file=source.name if source else None,
        digest=survey.digest,
        file_pixel_um=survey.file_pixel_um,
        in_file_um=survey.stack.in_file_um,
        pixel_um=survey.grid.pixel_um,
        shape=survey.grid.shape,
        placement=Placement.of(survey.stack),
        starts_from=model.modes[survey.start].name,
        notes=survey.notes,
        precision=str(runtime.dtype).removeprefix("torch."),
    )
