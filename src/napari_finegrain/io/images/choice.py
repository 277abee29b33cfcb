"""Choosing among the images of a file that holds several."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import FinegrainError, MissingDetailError


@dataclass(frozen=True)
class Hints:
    """These are the details from the user that help to find the image in a file."""

    variable: str | None = None
    band_count: int | None = None


def choose[T](path: Path, images: Mapping[str, T], variable: str | None) -> T:
    if not images:
        raise FinegrainError(f"{path} holds no image. Choose a file with an image or a cube of spectra.")
    if variable is None and len(images) == 1:
        return next(iter(images.values()))
    if variable is not None and variable.strip("/") in images:
        return images[variable.strip("/")]
    cause = "holds several images" if variable is None else f"has no image named {variable!r}"
    names = ", ".join(map(repr, list(images)[:20]))
    raise MissingDetailError(f"{path} {cause}. Name one as the variable to read: {names}.", ("variable",))
