"""Thermo OMNIC area maps."""

from dataclasses import replace
from pathlib import Path

from ...core.errors import FinegrainError
from ...scan.stack import Signal, Stack
from ..limits import check_loadable
from .choice import Hints
from .stage_grid import gridded
from .units import wavenumbers

_SIGNALS: dict[str, Signal] = {
    "absorbance": "absorbance",
    "transmittance": "percent transmittance",  # OMNIC has no other scale for it
    "single_beam": "single beam",
}


def read(path: Path, hints: Hints) -> Stack:
    try:
        from ftir_map import read_omnic
    except ImportError as error:
        raise FinegrainError(
            f'{path} is an OMNIC map, whose reader is an extra. Run: pip install "napari-finegrain[vendor]"'
        ) from error
    check_loadable(path, (path.stat().st_size,), 1)
    scan = read_omnic(path)
    if scan.axis_unit != "cm-1" or scan.grid_shape is None:
        kind = "interferograms" if scan.axis_unit != "cm-1" else "a line or separate points"
        raise FinegrainError(f"{path} holds {kind}. Use an area map of spectra.")
    signal = _SIGNALS.get(scan.data_kind, "other")
    stack = gridded(path, scan.spectra.T[:, None], scan.x, scan.y, wavenumbers(scan.axis), signal)
    bottom_left = float(scan.y.min()), float(scan.x.min())  # where the scan starts
    return replace(stack, origin_um=bottom_left, origin_pixel=(stack.shape[1] - 0.5, 0.5))
