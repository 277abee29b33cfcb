"""Simulated cores as files, with their cores table."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from ..io.cores_table import Core, write_cores
from ..io.ome_writer import write_stack
from .anatomy import Planted
from .core import CLASSES, FAMILIAR, simulate_core

SIMULATED_NOTE = "SIMULATED.txt"  # beside a cores table, it marks models trained on that table


def write_cohort(
    folder: str | Path, seeds: Iterable[int], side: int = 64, plant: tuple[Planted, ...] = FAMILIAR
) -> Path:
    """Write a simulated core for each seed, `side` LI pixels wide. Returns the path of their cores table.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> fg.write_cohort("cohort", range(2), side=16).name
    'cores.csv'
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[Core] = []
    for seed in seeds:
        core = simulate_core(seed, side, plant)
        name = f"simulated{seed}"
        li = folder / f"{name}_li.ome.tif"
        hi = folder / f"{name}_hi.ome.tif"
        labels = folder / f"{name}_labels.png"
        write_stack(li, core.li)
        write_stack(hi, core.hi)
        Image.fromarray(core.labels).save(labels)
        line = len(rows) + 2  # the table's first line is its header
        rows.append(Core(name, name, "", li, hi, labels, None, (), line))
    write_cores(folder / "cores.csv", rows, CLASSES)
    mark_as_simulated(folder)
    return folder / "cores.csv"


def mark_as_simulated(folder: Path) -> None:
    (folder / SIMULATED_NOTE).write_text("These cores are simulated. Nothing here was measured.\n")
