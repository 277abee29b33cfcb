"""What a set of file names says about the band or class in each file."""

import re
from collections.abc import Sequence

from ...core.bands import Band
from .units import INFRARED_CM1, named_bands

_WITH_UNIT = re.compile(r"(\d+(?:[.,]\d+)?)[\s_]*(?:cm|wn)", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def bands_in_names(stems: Sequence[str]) -> tuple[Band, ...] | None:
    """Return the band that each file's name gives.

    They are wavenumbers if one number that could be a wavenumber sets the names apart.
    Otherwise they are the words that set the names apart.
    """
    with_unit = [_WITH_UNIT.findall(stem) for stem in stems]
    if all(len(matches) == 1 for matches in with_unit):
        return tuple(float(matches[0].replace(",", ".")) for matches in with_unit)
    numbers = [tuple(map(float, _NUMBER.findall(stem))) for stem in stems]
    lowest, highest = INFRARED_CM1
    candidates = []
    have_equally_many = len(set(map(len, numbers))) == 1
    if have_equally_many:
        for column in zip(*numbers, strict=True):
            if len(set(column)) == len(stems) and lowest <= min(column) and max(column) <= highest:
                candidates.append(column)
    if candidates:
        return candidates[0] if len(candidates) == 1 else None
    return named_bands(distinct_parts(stems), len(stems))


def distinct_parts(names: Sequence[str]) -> list[str]:
    """Return the names without the words that they all share at either end.

    `core1_tumour_mask` and `core1_stroma_mask` give tumour and stroma.
    """
    # Each name becomes its words with the separators between them, so a word is dropped as two parts.
    words = [re.split(r"([_-])", name) for name in names]

    def all_share_word(position: int) -> bool:
        if len(names) < 2 or min(map(len, words)) < 2:
            return False
        return len({parts[position] for parts in words}) == 1

    while all_share_word(0):
        words = [parts[2:] for parts in words]
    while all_share_word(-1):
        words = [parts[:-2] for parts in words]
    return ["".join(parts) for parts in words]
