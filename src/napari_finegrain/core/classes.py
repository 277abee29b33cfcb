"""The classes that a model tells apart."""

from dataclasses import dataclass

# Okabe and Ito's colours, then Paul Tol's muted ones: distinct for colour-blind readers.
PALETTE = (
    "#D55E00", "#F0E442", "#0072B2", "#009E73", "#CC79A7", "#999999", "#56B4E9", "#E69F00",
    "#332288", "#882255", "#44AA99", "#999933",
)  # fmt: skip


@dataclass(frozen=True)
class TissueClass:
    value: int  # in label images and maps; 0 is kept for "unlabelled" and "no data"
    name: str
    colour: str  # "#rrggbb"


def default_colour(position: int) -> str:
    return PALETTE[position % len(PALETTE)]
