"""Named arrays and a few facts in one safetensors file. A large one is mapped, so it opens at once."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from ..core.arrays import Array
from ..core.scratch import IN_MEMORY_BYTES, release
from .atomic import atomic_file


class StoredArrays(NamedTuple):
    arrays: Mapping[str, Array]
    facts: Mapping[str, Any]

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def write_arrays(path: Path, stored: StoredArrays) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in stored.arrays.items()}
    dtypes = {name: array.dtype.name for name, array in arrays.items()}
    with atomic_file(path) as draft:
        save_file(arrays, draft, {"facts": json.dumps(stored.facts), "dtypes": json.dumps(dtypes)})
        draft.chmod(path.parent.stat().st_mode & 0o666)  # Else only its owner could read it.
    release(*stored.arrays.values())


def read_arrays(path: Path) -> StoredArrays:
    with safe_open(path, "numpy") as file:  # It checks that the file is whole.
        facts = json.loads(file.metadata()["facts"])
        dtypes = json.loads(file.metadata()["dtypes"])
        if path.stat().st_size <= IN_MEMORY_BYTES:
            return StoredArrays({name: file.get_tensor(name) for name in dtypes}, facts)
    with path.open("rb") as raw:
        header = json.loads(raw.read(int.from_bytes(raw.read(8), "little")))
        start = raw.tell()
    arrays: dict[str, Array] = {}
    for name, dtype in dtypes.items():
        offset = start + header[name]["data_offsets"][0]
        # torch wants arrays that could be written. Nothing writes these, so `release` may drop their pages.
        arrays[name] = mapped = np.memmap(path, dtype, "c", offset, tuple(header[name]["shape"]))
        vars(mapped)["mode"] = "r"
    return StoredArrays(arrays, facts)
