"""Handing a survey, and a model's limits, to the alarm."""

from collections.abc import Sequence
from functools import partial

from ..alarm.causes import Cause
from ..alarm.lost_tissue import find_lost_tissue
from ..alarm.survey_checks import SurveyChecks
from ..alarm.unfamiliarity import UnfamiliarityCheck
from ..alarm.verdict import Verdict
from ..core.arrays import Array
from ..core.progress import Progress
from ..core.windows import Window
from ..model.trained import Model
from ..networks.runtime import Runtime
from ..scan.survey import Survey
from .inputs import STRIP_PIXELS, li_bands, survey_input


def check_survey(
    model: Model,
    survey: Survey,
    runtime: Runtime,
    tissue: Array,
    li_eu: Array,
    drue: Array,
    missing: Sequence[Window],
    progress: Progress,
) -> Verdict:
    """Return the alarm's verdict. `li_eu` is the LI network's, whichever mode the analysis starts from."""
    card = model.card
    li_card = card.modes[0]
    lost = find_lost_tissue(
        partial(li_bands, model, survey, runtime=runtime),
        Window.whole(tissue.shape).strips(STRIP_PIXELS),
        li_card.preprocessing,
        card.tissue_level,
        tissue,
        survey.measured,
    )
    checks = SurveyChecks(
        bands=model.li.bands,
        is_counts=li_card.preprocessing.rooted,
        tissue=tissue,
        read_raw=lambda window: survey.read(model.li.bands, window, 1, card.sampling),
        read_input=partial(survey_input, model, survey, runtime=runtime),
        damage=model.damage,
        unfamiliarity=[
            UnfamiliarityCheck(Cause.EU, li_eu, card.alarm_eu * li_card.tau_eu),
            UnfamiliarityCheck(Cause.DRUE, drue, card.alarm_drue * card.tau_drue),
        ],
        runtime=runtime,
    )
    return checks.verdict(missing, lost, progress)
