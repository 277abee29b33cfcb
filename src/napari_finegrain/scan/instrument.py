"""An instrument's modes and what each takes in time."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, field_validator

from ..core.bands import Band, band_names, find_band, parse_band
from ..core.errors import FinegrainError
from ..core.modes import Mode, same_size
from ..core.orientation import ORIENTATIONS

MINUTES = {"ms": 1 / 60000, "s": 1 / 60, "sec": 1 / 60, "min": 1.0, "h": 60.0}
MINUTES |= {"seconds": 1 / 60, "mins": 1.0, "minute": 1.0, "minutes": 1.0, "hour": 60.0, "hours": 60.0}
_MICRONS = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3}
_QUANTITY = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(\S+)")


def quantity(text: Any, units: dict[str, float]) -> float:
    """Return a text such as `"20 s"` as a number, in the unit whose factor is 1.

    A bare number is refused, and so is `"1,000 s"`, whose comma may be read in two ways.
    """
    match = _QUANTITY.fullmatch(str(text).strip().lower())
    number, unit = match.groups() if match else ("", "")
    if not match or unit not in units or re.match(r"[1-9]\d*,\d{3}$", number):
        example = next(name for name, factor in units.items() if factor == 1)
        raise ValueError(f'{text!r} must be a plain number with its unit, such as "2.5 {example}"')
    return float(number.replace(",", ".")) * units[unit]


Microns = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(lambda text: quantity(text, _MICRONS)),
    PlainSerializer(lambda value: f"{value!r} µm"),
]
Minutes = Annotated[
    float,
    BeforeValidator(lambda text: quantity(text, MINUTES)),
    PlainSerializer(lambda value: f"{value!r} min"),
]


class InstrumentMode(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    pixel: Microns
    frame: Microns  # the side of one square frame
    frame_time: Annotated[Minutes, Field(gt=0)]  # for one band, if bands cost time
    setup_time: Minutes
    bands: tuple[Band, ...] | None = None  # all of HI's, if not given

    @field_validator("bands")
    @classmethod
    def _read_wavenumbers(cls, bands: tuple[Band, ...] | None) -> tuple[Band, ...] | None:
        if not bands:
            return None
        return tuple(parse_band(band) if isinstance(band, str) else band for band in bands)

    def position_among(self, modes: Sequence[Mode], bands: Sequence[Band]) -> int | None:
        """Return the position of the mode that has this pixel size and `bands`, which are its own or HI's."""
        for position, mode in enumerate(modes):
            if len(bands) != len(mode.bands) or not same_size(self.pixel, mode.pixel_um):
                continue
            if all(find_band(band, mode.bands) is not None for band in bands):
                return position
        return None


class Instrument(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    example: bool = False  # its figures are not those of a real instrument
    bands_cost_time: bool
    move_time: Minutes
    stage_x: Literal["right", "left"]  # the way, on the image, in which each stage coordinate rises
    stage_y: Literal["down", "up"]
    modes: tuple[InstrumentMode, ...] = Field(min_length=1)
    rescan_orientation: str = "as-stored"  # what must be done to its re-scans

    @field_validator("rescan_orientation")
    @classmethod
    def _known(cls, name: str) -> str:
        name = name.strip().lower()
        if name not in ORIENTATIONS:
            raise ValueError(f"must be one of {', '.join(ORIENTATIONS)}")
        return name

    @field_validator("stage_x", "stage_y", mode="before")
    @classmethod
    def _in_any_case(cls, way: Any) -> str:
        return str(way).strip().lower()

    @property
    def directions(self) -> tuple[int, int]:
        y_sign = 1 if self.stage_y == "down" else -1
        x_sign = 1 if self.stage_x == "right" else -1
        return y_sign, x_sign

    def match(self, modes: Sequence[Mode], hi: Mode) -> dict[int, InstrumentMode]:
        """Return this instrument's modes, by their position among the model's `modes`."""
        matched: dict[int, InstrumentMode] = {}
        for offered in self.modes:
            bands = offered.bands or hi.bands
            index = offered.position_among(modes, bands)
            if index is None:
                raise FinegrainError(
                    f"The model lacks the mode {offered.name!r} of {self.name} ({band_names(bands)} at "
                    f"{offered.pixel:g} µm). It knows {band_names(hi.bands)}, at {hi.pixel_um:g} to "
                    f"{modes[0].pixel_um:g} µm. "
                    "Remove that mode from the profile, or train with the profile."
                )
            if index in matched:
                raise FinegrainError(
                    f"The modes {matched[index].name!r} and {offered.name!r} of {self.name} have the same "
                    "bands and pixel size. Keep one."
                )
            matched[index] = offered
        return matched
