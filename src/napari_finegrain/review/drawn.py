"""What has been drawn of a core for its pages. A new plan or patient then draws only what it changes."""

from dataclasses import dataclass, field

from ..core.arrays import Array


@dataclass(frozen=True, eq=False)
class Drawn:
    tissue: Array  # (row, col, 3) uint8
    title: str
    files: dict[str, bytes] = field(default_factory=dict)  # by the digest of the maps that each shows
