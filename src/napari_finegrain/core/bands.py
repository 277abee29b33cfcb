"""Band identities: a wavenumber in cm⁻¹ or a name. Bands are never matched by position."""

import re
from collections.abc import Sequence

Band = float | str

TOLERANCE_CM1 = 4.0  # half the step of an 8 cm⁻¹ scan, the coarsest in common use

_UNIT = r"[(\[]?(?:cm\s*\^?\s*[-−⁻]\s*[1¹]|/\s*cm|1/cm|wn|wavenumbers?)[)\]]?"
_WAVENUMBER = re.compile(rf"(?:{_UNIT}[\s_:=]*)?(\d+(?:[.,]\d+)?)(?:[\s_]*{_UNIT}){{0,2}}", re.IGNORECASE)


def parse_band(text: str) -> Band:
    """Return a wavenumber for a text such as `"1655"` or `"1655 cm-1"`, and a name for any other."""
    number = _WAVENUMBER.fullmatch(text.strip())
    return float(number[1].replace(",", ".")) if number else text.strip()


def parse_bands(text: str) -> tuple[Band, ...]:
    """Return the bands in a text, which separates them by semicolons or, if it has none, by commas."""
    separator = ";" if ";" in text else ","
    return tuple(parse_band(item) for item in text.split(separator) if item.strip())


def band_name(band: Band) -> str:
    return band if isinstance(band, str) else f"{band:g}"


def band_names(bands: Sequence[Band], separator: str = ", ") -> str:
    return separator.join(map(band_name, bands))


def find_band(wanted: Band, available: Sequence[Band]) -> int | None:
    """Return the index of the same name in any letter case, or of the nearest wavenumber in tolerance."""
    if isinstance(wanted, str):
        names = [band.casefold() if isinstance(band, str) else None for band in available]
        return names.index(wanted.casefold()) if wanted.casefold() in names else None
    gaps = [(abs(band - wanted), index) for index, band in enumerate(available) if not isinstance(band, str)]
    if not gaps:
        return None
    gap, nearest = min(gaps)
    return nearest if gap <= TOLERANCE_CM1 else None
