"""The eight ways in which an image can lie."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .arrays import Array


class Orientation(NamedTuple):
    """An orientation says what is done to the stored image: first the transposition, and then the flips."""

    words: str
    transposed: bool
    flipped_rows: bool
    flipped_cols: bool

    def applied(self, image: Array) -> Array:
        """Return the image with this done to its last two axes."""
        if self.transposed:
            image = image.swapaxes(-1, -2)
        row_step = -1 if self.flipped_rows else 1
        col_step = -1 if self.flipped_cols else 1
        return image[..., ::row_step, ::col_step]


# These are in the order of TIFF's and Exif's Orientation tag, from 1.
ORIENTATIONS = {
    "as-stored": Orientation("left as stored", False, False, False),
    "flip-x": Orientation("flipped left to right", False, False, True),
    "turn-180": Orientation("turned by half a turn", False, True, True),
    "flip-y": Orientation("flipped top to bottom", False, True, False),
    "transpose": Orientation("transposed", True, False, False),
    "turn-90": Orientation("turned clockwise", True, False, True),
    "transverse": Orientation("transposed about the other diagonal", True, True, True),
    "turn-270": Orientation("turned anticlockwise", True, True, False),
}
