"""A cores table for a folder of scans that has none."""

import re
from pathlib import Path

from ..core.errors import FinegrainError
from ..io.cores_table import Core, CoresTable, read_cores
from ..io.images import find_stacks

_ROLE = re.compile(r"(.+?)[ _.-](li|hi|he|stain|labels?)", re.IGNORECASE)


def cores_in(path: Path) -> CoresTable:
    """Return the cores of a table, of a folder's cores.csv, or else of the folder's scans.

    Among scans, `a_li` and `a_hi` are one core.
    """
    table = path / "cores.csv" if path.is_dir() else path
    if table.is_file():
        return read_cores(table, check_files=False)
    if not path.is_dir():
        raise FinegrainError(f"{path} does not exist. Choose the cores again.")
    files: dict[str, dict[str, Path]] = {}
    for scan in find_stacks(path):
        stem = scan.stem.removesuffix(".ome")
        match = _ROLE.fullmatch(stem)
        name = match[1] if match else stem
        role = match[2].lower() if match else "li"
        if role in files.get(name, {}):
            # The same core is here in two formats, so this one goes by its whole file name.
            name = scan.name
        files.setdefault(name, {})[role] = scan
    cores = tuple(
        Core(name, li=by_role["li"], hi=by_role.get("hi"), stain=by_role.get("he") or by_role.get("stain"))
        for name, by_role in files.items()
        if "li" in by_role
    )
    if not cores:
        raise FinegrainError(
            f"There are no surveys in {path}. Choose a folder of scans, a cores table or a batch."
        )
    return CoresTable(path, cores, None)
