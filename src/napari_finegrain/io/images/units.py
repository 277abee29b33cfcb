"""What files call their lengths, bands and signals."""

import math
import re
from collections.abc import Iterable, Sequence

from ...core.bands import Band, parse_band
from ...scan.stack import Signal

INFRARED_CM1 = (300, 8000)  # where a number without a unit is taken for a wavenumber

_MICROMETRES = {
    "pm": 1e-6, "picometer": 1e-6, "å": 1e-4, "angstrom": 1e-4, "nm": 1e-3, "nanometer": 1e-3,
    "um": 1.0, "μm": 1.0, "\\u00b5m": 1.0, "micron": 1.0, "micrometer": 1.0,
    "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6,
    "in": 25_400.0, "inch": 25_400.0,
}  # fmt: skip
_NUMBERED = re.compile(r"(?:channel|band|ch)?[\s_#:-]*(?:\d+:)?(\d+)", re.IGNORECASE)
_FIJI_COUNTER = re.compile(r"^(?:[czt]:\d+(?:/\d+)?[ ,;]*)+(?:- *|$)")
_SIGNALS: tuple[tuple[str, Signal], ...] = (
    (r"single[\s_-]*beam|^response$|^egy$", "single beam"),
    (r"%\s*t(?:\b|rans)|percent[\s_]trans|transmi\w+\W*%", "percent transmittance"),
    (r"absorbance|^abs$|^a$", "absorbance"),
    (r"transmittance|^t$", "transmittance"),
)


def to_um(length: float | str | None, unit: str | None) -> float | None:
    """Return the length in µm, or None if the unit is no length, such as "pixel"."""
    unit_name = (unit or "").strip().casefold().replace("metre", "meter").removesuffix("s")
    factor = _MICROMETRES.get(unit_name)
    if length is None or factor is None or not math.isfinite(float(length) * factor):
        return None
    return float(length) if factor == 1 else float(f"{float(length) * factor:.12g}")


def pair(y: float | None, x: float | None) -> tuple[float, float] | None:
    """Return (y, x), or None unless both are finite numbers."""
    if y is None or x is None or not math.isfinite(y + x):
        return None
    return float(y), float(x)


def pixel_size(y: float | None, x: float | None) -> tuple[float, float] | None:
    size = pair(y, x)
    return size if size and min(size) > 0 else None


def named_bands(names: Sequence[str | None], count: int) -> tuple[Band, ...] | None:
    """Return the bands that channel names give, or None if the names only count the channels."""
    labels = [name.strip() for name in names if name and name.strip()]
    if len(labels) != count or len(names) != count:
        return None
    if all(_FIJI_COUNTER.match(name) for name in labels):
        # Fiji's counter is followed by the file's name, or now and then by a band's.
        labels = [_FIJI_COUNTER.sub("", name) for name in labels]
        if len(set(labels)) < count or count == 1:
            return None
    matches = [_NUMBERED.fullmatch(name) for name in labels]
    numbers = [int(match[1]) for match in matches if match]
    if len(numbers) == count and max(numbers) <= max(count, 99):
        return None
    return tuple(map(parse_band, labels))


def wavenumbers(values: Iterable[float]) -> tuple[Band, ...] | None:
    bands = tuple(map(float, values))
    return bands if all(math.isfinite(band) and band >= 0 for band in bands) else None


def signal_named(text: str) -> Signal:
    kinds = {kind for pattern, kind in _SIGNALS if re.search(pattern, text.strip(), re.IGNORECASE)}
    if "percent transmittance" in kinds:
        kinds.discard("transmittance")
    # "Absorbance, from transmittance" names two kinds, and so settles nothing.
    return kinds.pop() if len(kinds) == 1 else "other"


def signal_described(description: str) -> Signal:
    """Return the signal that free text names.

    The text counts only if it is the signal's name and no more, since it may hold a path or a history.
    """
    name = r"\W*(percent\W*)?(absorbance|transmittance|single\W*beam|%\s*t)\W*"
    return signal_named(description) if re.fullmatch(name, description, re.IGNORECASE) else "other"
