"""A cores table for a folder of scans that has none."""

import re
from pathlib import Path

from ..core.errors import FinegrainError
from ..io.cores_table import Core, CoresTable, read_cores
from ..io.images import find_stacks

_ROLE = re.compile(r"(.+?)[ _.-](li|hi|he|stain|labels?)", re.IGNORECASE)


def cores_in(path: Path) -> CoresTable:
    """From a table, a folder's cores.csv, or its scans, where `a_li` and `a_hi` are one core."""
    table = path / "cores.csv" if path.is_dir() else path
    if table.is_file():
        return read_cores(table, check_files=False)
    if not path.is_dir():
        raise FinegrainError(f"{path} does not exist. Choose the cores again.")
    files: dict[str, dict[str, Path]] = {}
    for scan in find_stacks(path):
        stem = scan.stem.removesuffix(".ome")
        name, role = found.groups() if (found := _ROLE.fullmatch(stem)) else (stem, "li")
        name = scan.name if role.lower() in files.get(name, {}) else name  # the same core in two formats
        files.setdefault(name, {})[role.lower()] = scan
    cores = tuple(
        Core(name, li=own["li"], hi=own.get("hi"), stain=own.get("he") or own.get("stain"))
        for name, own in files.items()
        if "li" in own
    )
    if not cores:
        raise FinegrainError(
            f"There are no surveys in {path}. Choose a folder of scans, a cores table or a batch."
        )
    return CoresTable(path, cores, None)
