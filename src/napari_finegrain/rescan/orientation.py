"""Whether a delivery matches the survey only when it is flipped or turned."""

from collections.abc import Sequence
from contextlib import suppress

from ..analysis.maps import Analysis
from ..core.errors import FinegrainError, MissingDetailError
from ..core.orientation import ORIENTATIONS
from ..io.images.metadata import oriented
from ..scan.stack import Stack
from .patches import place
from .registration import MATCHES, Matcher
from .rounds import Round

_TRIED_FILES = 12
_CLEARLY_BETTER = 0.5  # of the mismatch


def check_orientation(analysis: Analysis, rounds: Sequence[Round], stacks: Sequence[Stack]) -> None:
    """Raise if the files match the survey clearly better when they are flipped or turned.

    Small regions can pass for the survey's tissue even when they are flipped, so the best way must win.
    """
    largest = sorted(stacks, key=lambda stack: -min(stack.shape[1:]) * min(stack.pixel_size_um or (0,)))
    matcher = Matcher(analysis)
    scores = dict.fromkeys(ORIENTATIONS, 0.0)
    for name in ORIENTATIONS:
        with suppress(FinegrainError):  # lying this way, a file does not fit its region
            patches = [place(oriented(stack, name), analysis, rounds) for stack in largest[:_TRIED_FILES]]
            samples = [matcher.sample(patch) for patch in patches if patch.round == patches[0].round]
            _, score = matcher.register(samples)
            scores[name] = score or 0.0
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= MATCHES and 1 - scores[best] < _CLEARLY_BETTER * (1 - scores["as-stored"]):
        raise MissingDetailError(
            f"These files match the survey only when {ORIENTATIONS[best].words}, so nothing was added. "
            f"Add them again that way (--orientation {best}). If the instrument always saves them so, "
            f'put rescan_orientation = "{best}" in its profile.',
            ("orientation",),
            best,
        )
