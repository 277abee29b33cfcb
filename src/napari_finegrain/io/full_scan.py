"""Opening the HI file that goes with a survey."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import MissingDetailError
from ..scan.regrid import described
from ..scan.stack import Stack
from .images import read_stack


def read_hi(path: Path, details: Mapping[str, Any]) -> Stack:
    """Open the HI file, and check that it has the details that a scan needs.

    A message about a missing detail names the `--hi-` option, since the plain one describes the survey.
    """
    stack = read_stack(path, **details)
    try:
        described(stack)
    except MissingDetailError as error:
        raise MissingDetailError(str(error).replace("(--", "(--hi-"), error.details) from None
    return stack
