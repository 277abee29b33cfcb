"""MATLAB files. Version 7.3 is HDF5 with the axes reversed."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from . import matlab5
from .choice import Hints
from .variables import Variable, assemble

_VERSION_5 = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_VERSION_7_3 = (b"\x00\x02IM", b"\x02\x00MI")


def read(path: Path, hints: Hints) -> Stack:
    with path.open("rb") as file:
        version = file.read(matlab5.HEADER_BYTES)[124:]
    if version in _VERSION_5:
        return assemble(path, matlab5.variables(path, _VERSION_5[version]), hints)
    import h5py

    from . import hdf5

    if version not in _VERSION_7_3 and not h5py.is_hdf5(path):
        raise FinegrainError(f"{path} is not a MATLAB file of version 5 or later. Save it again with -v7.3.")
    with hdf5.opened(path) as file:
        variables = {}
        for name, node in hdf5.nodes(file):
            if name.startswith("#") or not isinstance(node, h5py.Dataset) or "MATLAB_empty" in node.attrs:
                continue
            kind = node.attrs.get("MATLAB_class")
            if kind in (b"char", "char"):
                variables[name] = Variable(node.shape[1:], False, partial(_texts, path, node))
            elif kind in (b"cell", "cell"):
                variables[name] = Variable(node.shape, False, partial(_cell_texts, path, node))
            else:
                variables[name] = hdf5.dataset_variable(path, node, reverse=True)
        return assemble(path, variables, hints)


def _texts(path: Path, dataset: Any) -> Array:
    from .hdf5 import loaded

    return matlab5.as_texts(loaded(path, dataset).T)


def _cell_texts(path: Path, dataset: Any) -> Array:
    cells = [dataset.file[reference] for reference in dataset[()].ravel()]
    return np.array([_texts(path, cell)[0] for cell in cells])
