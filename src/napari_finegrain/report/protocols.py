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
_CONFUSED = 0.15  # of a class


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
        """The worst few."""
        shares = self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1e-9)
        np.fill_diagonal(shares, 0)
        worst = zip(*np.unravel_index(np.argsort(-shares, axis=None)[:3], shares.shape), strict=True)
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
        own = self.recommended
        patients = self.held_out_patients
        sentences = [
            f"Recommended: {band_names(own.bands)} at {own.pixel_um:.3g} µm. That costs {own.cost:.2g}% of a "
            f"full scan, with an estimated F1 of {100 * own.f1:.0f}.",
            f"F1 is a quick estimate on held-out patients ({patients}). A trained model does somewhat better."
            if patients
            else "No patient could be held out, so F1 is from the training tissue and is too hopeful.",
        ]
        if self.instrument and not self.instrument.bands_cost_time:
            sentences.append("Bands take no time on this instrument, so only the pixel size is chosen.")
        if self.instrument and self.instrument.example:
            sentences.append("The instrument's times are examples, not measurements.")
        return sentences + (["The tissue is simulated."] if self.simulated else [])

    def hi_bands_for(self, survey: Protocol) -> tuple[Band, ...]:
        """With the survey's among them, by which a re-scan is checked."""
        return (*self.hi_bands, *(band for band in survey.bands if band not in self.hi_bands))

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "bands": band_names(own.bands, ";"),
                "band_count": len(own.bands),
                "pixel_um": own.pixel_um,
                "cost": float(f"{own.cost:.4g}"),
                **(
                    {}
                    if own.minutes_per_mm2 is None
                    else {"minutes_per_mm2": float(f"{own.minutes_per_mm2:.4g}")}
                ),
                "f1": round(100 * own.f1, 1),
                "recommended": "yes" if own is self.recommended else "",
                "confuses": "; ".join(own.confusions(self.classes)),
                **{
                    f"f1_{entry.name}": "" if np.isnan(f1) else round(100 * f1, 1)
                    for entry, f1 in zip(self.classes, class_f1(own.confusion).tolist(), strict=True)
                },
            }
            for own in self.protocols
        ]


def write_design(folder: Path, design: Design) -> None:
    rows = design.rows()
    picture = io.BytesIO()
    write_table(folder / DESIGN_FILES[0], list(rows[0]), (row.values() for row in rows))
    plot_protocols(picture, rows)
    plot = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    write_page(folder / DESIGN_FILES[1], "design.html", sentences=design.sentences, rows=rows, plot=plot)
