"""What a model can use of the scans that a round asks for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..analysis.maps import Analysis
from ..core.bands import Band
from ..core.modes import Mode, richness
from ..planning.regions import Regions
from ..scan.regrid import Pair
from .rounds import RequestedScan, Round


def usable_modes(handed_out: Round, analysis: Analysis) -> dict[int, Mode]:
    """Return the round's scans as this analysis' model takes them, less those that it cannot use."""
    modes = {
        key: usable_mode(analysis, scan.bands, (scan.pixel_um, scan.pixel_um), scan)
        for key, scan in handed_out.scans.items()
    }
    return {key: mode for key, mode in modes.items() if mode}


def usable_regions(handed_out: Round, analysis: Analysis) -> Regions:
    """Return the regions on this analysis' grid, with the mode 0 for a scan that its model cannot use."""
    regions = handed_out.regions
    modes = regions.modes * np.isin(regions.modes, list(usable_modes(handed_out, analysis)))
    stretch = np.tile(np.divide(handed_out.grid_um, analysis.survey.grid.pixel_um), 2)
    return replace(regions, boxes=regions.boxes * stretch, modes=modes)


def usable_mode(
    analysis: Analysis, bands: Sequence[Band], pixel_um: Pair, requested: RequestedScan | None
) -> Mode | None:
    """Return the requested mode if such a scan can stand for it, or else the richest that it can."""
    networks = analysis.model.rescan_networks
    survey = analysis.survey
    as_requested = None
    if requested:
        as_requested = networks.mode_for(requested.mode_name, requested.bands, requested.pixel_um)
    as_delivered = networks.mode_for("", bands, max(pixel_um))
    modes = [mode for mode in (*networks.fixed_modes, as_requested, as_delivered) if mode]
    usable = []
    for mode in modes:
        lacking = replace(mode, bands=survey.missing_bands(mode))
        if lacking.bands and lacking.is_held_by(bands, pixel_um):
            if requested and mode.name == requested.mode_name:
                return mode
            usable.append(mode)
    return max(usable, key=richness, default=None)
