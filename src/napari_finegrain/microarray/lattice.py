"""Each core's row and column, through a grid that is turned, bent, has gaps, or lies in separate blocks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Array

_NEIGHBOURS = 10  # cores that say where the grid lies nearby
# These are the pitches by which a core may miss its place: beside a core that is placed, and farther off.
_MOST_MISS_BESIDE = 0.42
_MOST_MISS_AFAR = 0.22
_STEPS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


@dataclass(frozen=True, eq=False)
class Lattice:
    centres: Array  # (core, 2): y and x
    cells: Array  # (core, 2): row and column, from 0
    steps: Array  # (2, 2): from one row to the next, and from one column to the next
    blocks: Array  # (core,) the same for cores on one unbroken grid; the largest is 0

    def vacancies(self) -> Array:
        """Return the (y, x) of each empty cell that lies beside a core."""
        taken = _as_set(self.cells)
        places = dict[tuple[int, ...], Array]()
        for cell, block in zip(self.cells, self.blocks, strict=True):
            members = np.flatnonzero(self.blocks == block)
            for vacancy in _as_set(cell + _STEPS) - taken - set(places):
                distances = np.abs(self.cells[members] - vacancy).sum(axis=1)
                near = members[np.argsort(distances)[:_NEIGHBOURS]]
                _, place = _local(self.centres[near], self.cells[near], np.array(vacancy), self.steps)
                places[vacancy] = place
        return np.reshape(list(places.values()), (-1, 2))


def lattice_of(centres: Array) -> Lattice:
    """Return the cores' lattice. It grows from the middle, always by the core whose place is the surest."""
    count = len(centres)
    cells = np.zeros((count, 2), int)
    blocks = np.full(count, -1)
    if count < 2:
        return Lattice(centres, cells, np.eye(2), blocks + 1)
    steps = _steps(centres)
    gaps = np.linalg.norm((centres[:, None] - centres) @ np.linalg.inv(steps), axis=2)
    while (blocks < 0).any():
        # A new block starts at the core that has the most unplaced cores close by.
        unplaced = np.flatnonzero(blocks < 0)
        crowding = np.exp(-((gaps[np.ix_(unplaced, unplaced)] / 2) ** 2)).sum(axis=1)
        first = int(unplaced[crowding.argmax()])
        block = blocks.max() + 1
        blocks[first] = block
        _grow(centres, cells, blocks, block, gaps, steps)
    # The blocks are numbered again, from the largest down.
    order = np.argsort(-np.bincount(blocks), kind="stable")
    blocks = np.argsort(order)[blocks]
    for block in range(1, len(order)):
        _join(centres, cells, blocks, block, gaps, steps)
    return Lattice(centres, cells - cells.min(axis=0), steps, blocks)


def _as_set(cells: Array) -> set[tuple[int, ...]]:
    return set(map(tuple, cells.tolist()))


def _steps(centres: Array) -> Array:
    """Return the usual (y, x) moves from one row to the next, and from one column to the next."""
    distances, nearest = KDTree(centres).query(centres, min(5, len(centres)))
    pitch = np.median(distances[:, 1])
    moves = (centres[nearest[:, 1:]] - centres[:, None]).reshape(-1, 2)
    lengths = np.linalg.norm(moves, axis=1)
    close = moves[lengths < 1.2 * pitch]
    # Four times the angle is the same in all four directions of a grid.
    angle = np.angle(np.exp(4j * np.arctan2(close[:, 0], close[:, 1])).sum()) / 4
    steps = []
    for direction in np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]):
        along = moves @ direction
        is_step = (np.abs(along) > 0.95 * lengths) & (lengths > 0.6 * pitch)
        if is_step.any():
            is_step &= lengths < 1.3 * np.quantile(lengths[is_step], 0.3)
        if is_step.any():
            forward_moves = moves[is_step] * np.sign(along[is_step])[:, None]
            steps.append(np.median(forward_moves, axis=0))
        else:
            steps.append(pitch * direction)
    return np.array(steps)


def _local(centres: Array, cells: Array, cell: Array, usual_steps: Array) -> tuple[Array, Array]:
    """Return the grid's steps near a cell, and where that cell lies."""
    offsets = cells - cell
    weights = 1 / (1 + (offsets**2).sum(axis=1))
    terms = np.column_stack([offsets, np.ones(len(offsets))])
    weighted = terms.T * weights / weights.max()
    ridge = np.diag([1.5, 1.5, 0])  # holds the steps near the usual ones
    change = np.linalg.solve(weighted @ terms + ridge, weighted @ (centres - offsets @ usual_steps))
    return usual_steps + change[:2], change[2]


def _place(
    centres: Array, cells: Array, known: Array, core: int, gaps: Array, steps: Array
) -> tuple[Array, float]:
    """Return a core's cell as its known neighbours see it, and by how many pitches it misses that cell."""
    near = known[np.argsort(gaps[core, known])[:_NEIGHBOURS]]
    nearest = near[0]
    steps_away = (centres[core] - centres[nearest]) @ np.linalg.inv(steps)
    cell = cells[nearest] + np.round(steps_away).astype(int)
    local_steps, origin = _local(centres[near], cells[near], cell, steps)
    miss = (centres[core] - origin) @ np.linalg.inv(local_steps)
    return cell + miss.round().astype(int), float(np.abs(miss - miss.round()).max())


def _grow(centres: Array, cells: Array, blocks: Array, block: int, gaps: Array, steps: Array) -> None:
    """Add cores to a block, the surest first, until no more fit. This writes `cells` and `blocks`."""
    guesses: dict[int, tuple[float, Array]] = {}
    latest = int(np.flatnonzero(blocks == block)[0])
    taken = {(0, 0)}
    while True:
        known = np.flatnonzero(blocks == block)
        for core in np.flatnonzero((blocks < 0) & (gaps[latest] < 3.3)).tolist():
            cell, miss = _place(centres, cells, known, core, gaps, steps)
            distance = float(gaps[core, known].min())
            most_miss = _MOST_MISS_BESIDE if distance < 1.25 else _MOST_MISS_AFAR
            doubt = miss + 0.3 * distance if miss < most_miss else np.inf
            guesses[core] = doubt, cell
        free = [
            core for core, (doubt, cell) in guesses.items() if doubt < np.inf and tuple(cell) not in taken
        ]
        if not free:
            return
        latest = min(free, key=lambda core: guesses[core][0])
        cells[latest] = guesses.pop(latest)[1]
        blocks[latest] = block
        taken.add(tuple(cells[latest]))


def _join(centres: Array, cells: Array, blocks: Array, block: int, gaps: Array, steps: Array) -> None:
    """Shift a block's cells so that they count on from the earlier blocks', and share no cell with them."""
    known = np.flatnonzero(blocks < block)
    members = np.flatnonzero(blocks == block)
    nearest = members[np.argsort(gaps[np.ix_(members, known)].min(axis=1))[:_NEIGHBOURS]]
    moves = [_place(centres, cells, known, core, gaps, steps)[0] - cells[core] for core in nearest]
    cells[members] += np.median(moves, axis=0).round().astype(int)
    outwards = (centres[members].mean(axis=0) - centres[known].mean(axis=0)) @ np.linalg.inv(steps)
    away = _STEPS[(_STEPS @ outwards).argmax()]
    while _as_set(cells[members]) & _as_set(cells[known]):
        cells[members] += away
