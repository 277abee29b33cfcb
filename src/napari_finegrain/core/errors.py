"""The exceptions that both front ends handle."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FinegrainError(Exception):
    """Something the user can mend. The message names the file, the cause and the remedy.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> try:
    ...     fg.read_stack("nowhere.tif")
    ... except fg.FinegrainError as error:
    ...     print(error)
    nowhere.tif does not exist. Check the path.
    """


class MissingDetailError(FinegrainError):
    """A file lacks something that the user can supply: the dock asks, the command line has an option."""

    def __init__(self, message: str, details: tuple[str, ...] = (), likely: str | None = None) -> None:
        super().__init__(message)
        self.details = details  # keyword arguments of `read_stack`, such as "pixel_um" and "bands"
        self.likely = likely  # the answer, where the data shows it


class Cancelled(Exception):
    """A progress callback raises this to stop the work that called it."""


def complaints(error: ValidationError) -> str:
    """Return each of pydantic's complaints as a sentence that names its key."""
    plain = {"extra_forbidden": "not a known key; check its spelling", "missing": "missing"}
    sentences = []
    for problem in error.errors():
        if problem["type"] == "too_short" and error.error_count() > 1:
            # A list is then too short only because its entries were refused.
            continue
        key = " ".join(f"#{step + 1}" if isinstance(step, int) else step for step in problem["loc"])
        cause = plain.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        sentences.append(f"{key}: {cause}." if key else f"{cause[0].upper()}{cause[1:]}.")
    return " ".join(sentences)
