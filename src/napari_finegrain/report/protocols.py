"""Ways to survey, as a table and a page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band, band_names
from ..core.classes import TissueClass
from ..core.metrics import class_f1, macro_f1
from ..io.sheets import write_table
from ..scan.instrument import Instrument
from .plots import plot_protocols
from .templating import write_page

DESIGN_FILES = ("protocols.csv", "design.html")
_CONFUSED = 0.15  # the least share of a class whose confusion with another is named


@dataclass(frozen=True, eq=False)
class Protocol:
    bands: tuple[Band, ...]
    pixel_um: float
    cost: float  # in percent of a full scan
    minutes_per_mm2: float | None
    confusion: Array  # (true, answered), on held-out patients

    @property
    def f1(self) -> float:
        return macro_f1(self.confusion)

    def confusions(self, classes: Sequence[TissueClass]) -> list[str]:
        """Return a phrase for each of the worst few confusions between classes."""
        shares = self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1e-9)
        np.fill_diagonal(shares, 0)
        largest = np.argsort(-shares, axis=None)[:3]
        worst = zip(*np.unravel_index(largest, shares.shape), strict=True)
        return [
            f"{shares[true, called]:.0%} of {classes[true].name} called {classes[called].name}"
            for true, called in worst
            if shares[true, called] >= _CONFUSED
        ]


@dataclass(frozen=True, eq=False)
class Design:
    protocols: tuple[Protocol, ...]
    recommended: Protocol
    hi_bands: tuple[Band, ...]  # all of the files', or the most telling of whole spectra
    classes: tuple[TissueClass, ...]
    held_out_patients: int
    instrument: Instrument | None
    simulated: bool

    @property
    def sentences(self) -> list[str]:
        protocol = self.recommended
        patients = self.held_out_patients
        sentences = [
            f"Recommended: {band_names(protocol.bands)} at {protocol.pixel_um:.3g} µm. "
            f"That costs {protocol.cost:.2g}% of a full scan, "
            f"with an estimated F1 of {100 * protocol.f1:.0f}."
        ]
        if patients:
            sentences.append(
                f"F1 is a quick estimate on held-out patients ({patients}). "
                "A trained model does somewhat better."
            )
        else:
            sentences.append(
                "No patient could be held out, so F1 is from the training tissue and is too hopeful."
            )
        if self.instrument and not self.instrument.bands_cost_time:
            sentences.append("Bands take no time on this instrument, so only the pixel size is chosen.")
        if self.instrument and self.instrument.example:
            sentences.append("The instrument's times are examples, not measurements.")
        if self.simulated:
            sentences.append("The tissue is simulated.")
        return sentences

    def hi_bands_for(self, survey: Protocol) -> tuple[Band, ...]:
        """Return HI's bands with the survey's added, since a re-scan is checked by those."""
        added = [band for band in survey.bands if band not in self.hi_bands]
        return (*self.hi_bands, *added)

    def rows(self) -> list[dict[str, Any]]:
        return [self._row(protocol) for protocol in self.protocols]

    def _row(self, protocol: Protocol) -> dict[str, Any]:
        row: dict[str, Any] = {
            "bands": band_names(protocol.bands, ";"),
            "band_count": len(protocol.bands),
            "pixel_um": protocol.pixel_um,
            "cost": float(f"{protocol.cost:.4g}"),
        }
        if protocol.minutes_per_mm2 is not None:
            row["minutes_per_mm2"] = float(f"{protocol.minutes_per_mm2:.4g}")
        row["f1"] = round(100 * protocol.f1, 1)
        row["recommended"] = "yes" if protocol is self.recommended else ""
        row["confuses"] = "; ".join(protocol.confusions(self.classes))
        for tissue_class, f1 in zip(self.classes, class_f1(protocol.confusion).tolist(), strict=True):
            row[f"f1_{tissue_class.name}"] = "" if np.isnan(f1) else round(100 * f1, 1)
        return row


def write_design(folder: Path, design: Design) -> None:
    table_name, page_name = DESIGN_FILES
    rows = design.rows()
    write_table(folder / table_name, list(rows[0]), (row.values() for row in rows))
    picture = io.BytesIO()
    plot_protocols(picture, rows)
    plot = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    write_page(folder / page_name, "design.html", sentences=design.sentences, rows=rows, plot=plot)
