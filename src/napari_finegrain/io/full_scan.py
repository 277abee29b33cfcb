"""Opening the HI file that goes with a survey."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import MissingDetailError
from ..scan.regrid import described
from ..scan.stack import Stack
from .images import read_stack


def read_hi(path: Path, details: Mapping[str, Any]) -> Stack:
    """What it lacks is asked for by the HI file's own options, since the plain ones describe the survey."""
    stack = read_stack(path, **details)
    try:
        described(stack)
    except MissingDetailError as error:
        raise MissingDetailError(str(error).replace("(--", "(--hi-"), error.details) from None
    return stack
