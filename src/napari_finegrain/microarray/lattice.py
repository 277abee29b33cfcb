"""Each core's row and column, through a grid that is turned, bent, has gaps, or lies in separate blocks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Array

_NEIGHBOURS = 10  # that say where the grid lies nearby
_SURE, _LOOSE = 0.22, 0.42  # pitches by which a core may miss its place
_STEPS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


@dataclass(frozen=True, eq=False)
class Lattice:
    centres: Array  # (core, 2): y and x
    cells: Array  # (core, 2): row and column, from 0
    steps: Array  # (2, 2): from one row to the next, and from one column to the next
    blocks: Array  # (core,) the same for cores on one unbroken grid; the largest is 0

    def vacancies(self) -> Array:
        """Where the empty cells beside any core lie."""
        taken = set(map(tuple, self.cells.tolist()))
        places = dict[tuple[int, ...], Array]()
        for cell, block in zip(self.cells, self.blocks, strict=True):
            own = self.blocks == block
            for other in set(map(tuple, (cell + _STEPS).tolist())) - taken - set(places):
                near = np.flatnonzero(own)[
                    np.argsort(np.abs(self.cells[own] - other).sum(axis=1))[:_NEIGHBOURS]
                ]
                places[other] = _local(self.centres[near], self.cells[near], np.array(other), self.steps)[1]
        return np.reshape(list(places.values()), (-1, 2))


def lattice_of(centres: Array) -> Lattice:
    """It grows from the middle, always by the core whose place is the surest."""
    count = len(centres)
    cells = np.zeros((count, 2), int)
    blocks = np.full(count, -1)
    if count < 2:
        return Lattice(centres, cells, np.eye(2), blocks + 1)
    steps = _steps(centres)
    gaps = np.linalg.norm((centres[:, None] - centres) @ np.linalg.inv(steps), axis=2)
    while (left := np.flatnonzero(blocks < 0)).size:
        first = int(left[np.exp(-((gaps[np.ix_(left, left)] / 2) ** 2)).sum(axis=1).argmax()])
        blocks[first] = block = blocks.max() + 1
        _grow(centres, cells, blocks, block, gaps, steps)
    order = np.argsort(-np.bincount(blocks), kind="stable")
    blocks = np.argsort(order)[blocks]
    for block in range(1, len(order)):
        _join(centres, cells, blocks, block, gaps, steps)
    return Lattice(centres, cells - cells.min(axis=0), steps, blocks)


def _steps(centres: Array) -> Array:
    distances, nearest = KDTree(centres).query(centres, min(5, len(centres)))
    pitch = np.median(distances[:, 1])
    moves = (centres[nearest[:, 1:]] - centres[:, None]).reshape(-1, 2)
    lengths = np.linalg.norm(moves, axis=1)
    close = moves[lengths < 1.2 * pitch]
    angle = np.angle(np.exp(4j * np.arctan2(close[:, 0], close[:, 1])).sum()) / 4
    steps = []
    for way in np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]):
        along = moves @ way
        own = (np.abs(along) > 0.95 * lengths) & (lengths > 0.6 * pitch)
        if own.any():
            own &= lengths < 1.3 * np.quantile(lengths[own], 0.3)
        steps.append(
            np.median(moves[own] * np.sign(along[own])[:, None], axis=0) if own.any() else pitch * way
        )
    return np.array(steps)


def _local(centres: Array, cells: Array, cell: Array, usual: Array) -> tuple[Array, Array]:
    """The grid's steps near a cell, and where that cell lies."""
    offsets = cells - cell
    weights = 1 / (1 + (offsets**2).sum(axis=1))
    terms = np.column_stack([offsets, np.ones(len(offsets))])
    weighted = terms.T * weights / weights.max()
    change = np.linalg.solve(
        weighted @ terms + np.diag([1.5, 1.5, 0]), weighted @ (centres - offsets @ usual)
    )
    return usual + change[:2], change[2]


def _place(
    centres: Array, cells: Array, known: Array, core: int, gaps: Array, steps: Array
) -> tuple[Array, float]:
    """A core's cell as its known neighbours see it, and by how many pitches it misses that."""
    near = known[np.argsort(gaps[core, known])[:_NEIGHBOURS]]
    cell = cells[near[0]] + np.round((centres[core] - centres[near[0]]) @ np.linalg.inv(steps)).astype(int)
    own_steps, origin = _local(centres[near], cells[near], cell, steps)
    miss = (centres[core] - origin) @ np.linalg.inv(own_steps)
    return cell + miss.round().astype(int), float(np.abs(miss - miss.round()).max())


def _grow(centres: Array, cells: Array, blocks: Array, block: int, gaps: Array, steps: Array) -> None:
    guesses: dict[int, tuple[float, Array]] = {}
    latest = int(np.flatnonzero(blocks == block)[0])
    taken = {(0, 0)}
    while True:
        known = np.flatnonzero(blocks == block)
        for core in np.flatnonzero((blocks < 0) & (gaps[latest] < 3.3)).tolist():
            cell, miss = _place(centres, cells, known, core, gaps, steps)
            reach = float(gaps[core, known].min())
            guesses[core] = (
                (miss + 0.3 * reach if miss < (_LOOSE if reach < 1.25 else _SURE) else np.inf),
                cell,
            )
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
    """Count a block's cells on from those before it. It never shares a cell with them."""
    known = np.flatnonzero(blocks < block)
    own = np.flatnonzero(blocks == block)
    nearest = own[np.argsort(gaps[np.ix_(own, known)].min(axis=1))[:_NEIGHBOURS]]
    moves = [_place(centres, cells, known, core, gaps, steps)[0] - cells[core] for core in nearest]
    cells[own] += np.median(moves, axis=0).round().astype(int)
    outwards = (centres[own].mean(axis=0) - centres[known].mean(axis=0)) @ np.linalg.inv(steps)
    away = _STEPS[(_STEPS @ outwards).argmax()]
    while set(map(tuple, cells[own].tolist())) & set(map(tuple, cells[known].tolist())):
        cells[own] += away
