"""What a set of file names says about the band or class in each file."""

import re
from collections.abc import Sequence

from ...core.bands import Band
from .units import INFRARED_CM1, named_bands

_WITH_UNIT = re.compile(r"(\d+(?:[.,]\d+)?)[\s_]*(?:cm|wn)", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def bands_in_names(stems: Sequence[str]) -> tuple[Band, ...] | None:
    """Wavenumbers if one number that could be one sets the names apart, and else the words that do."""
    with_unit = [_WITH_UNIT.findall(stem) for stem in stems]
    if all(len(found) == 1 for found in with_unit):
        return tuple(float(found[0].replace(",", ".")) for found in with_unit)
    numbers = [tuple(map(float, _NUMBER.findall(stem))) for stem in stems]
    lowest, highest = INFRARED_CM1
    candidates = [
        column
        for column in (zip(*numbers, strict=True) if len(set(map(len, numbers))) == 1 else ())
        if len(set(column)) == len(stems) and lowest <= min(column) and max(column) <= highest
    ]
    if candidates:
        return candidates[0] if len(candidates) == 1 else None
    return named_bands(distinct_parts(stems), len(stems))


def distinct_parts(names: Sequence[str]) -> list[str]:
    """`core1_tumour_mask` and `core1_stroma_mask` give tumour and stroma."""
    words = [re.split(r"([_-])", name) for name in names]  # with the separators between them
    for end, kept in ((0, slice(2, None)), (-1, slice(-2))):
        while len(names) > 1 and min(map(len, words)) > 1 and len({parts[end] for parts in words}) == 1:
            words = [parts[kept] for parts in words]
    return ["".join(parts) for parts in words]
