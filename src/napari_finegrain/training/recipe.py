"""What the user chooses for training, and the recipes behind the presets."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band, band_names, parse_bands
from ..core.errors import FinegrainError
from ..core.modes import Sampling
from ..scan.instrument import Instrument
from ..scan.stack import Signal

Preset = Literal["default", "quick", "paper"]


@dataclass(frozen=True)
class TrainOptions:
    """What the user chooses for training. The defaults suit most cohorts.

    Parameters
    ----------
    preset : {"default", "quick", "paper"}
    steps : int, optional
        Batches for each network.
    hi_bands, li_bands : tuple of float or str, optional
        Wavenumbers in cm⁻¹, or names. Those of the files, if not given. `li_bands="best:5"` chooses five.
    li_pixel_um : float, optional
        In µm, to simulate LI where the table has no `li` column.
    modes : tuple of (bands, float), optional
        Those between LI and HI, each with its pixel size in µm. The bands may be "li" or "hi".
    tissue_level : float, optional
        The absorbance at Amide I under which a pixel is bare slide.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> fg.TrainOptions(li_bands=(1238, 1655), li_pixel_um=11, modes=(("hi", 5.5),)).preset
    'default'
    """

    seed: int = 0
    steps: int | None = None  # for each segmenter
    preset: Preset = "default"
    device: str = "auto"
    sampling: Sampling | None = None  # the preset's, if not given
    hi_bands: tuple[Band, ...] | None = None
    li_bands: tuple[Band, ...] | str | None = None
    li_pixel_um: float | None = None
    # Between LI and HI, each as (bands, pixel size). None is the default ladder, and () is no middle modes.
    modes: tuple[tuple[tuple[Band, ...] | Literal["li", "hi"], float], ...] | None = None
    instrument: Instrument | None = None
    preprocessing: Literal["auto", "ir", "none"] = "auto"
    anchors: tuple[Band, ...] | None = None
    tissue_level: float | None = None  # fitted, if not given; 0 is no mask
    simulate_li: bool = False  # from HI, where the table's li files lack a band
    calibration_pixels: int = 6000
    simulated: bool = False
    # For HI files that do not state them:
    pixel_um: float | None = None
    bands: tuple[Band, ...] | None = None
    signal: Signal | None = None

    @property
    def named_li_bands(self) -> tuple[Band, ...] | None:
        return parse_bands(self.li_bands) if isinstance(self.li_bands, str) else self.li_bands

    @property
    def best_bands(self) -> int | None:
        """Return how many LI bands to choose, or None if the user did not ask for the best."""
        text = band_names(self.named_li_bands or ())
        if not re.match(r"best\s*(:|$)", text, re.IGNORECASE):
            return None
        count = re.fullmatch(r"best\s*:\s*([1-9]\d*)", text, re.IGNORECASE)
        if count is None:
            raise FinegrainError(f"{text} must give a number of bands, such as best:5.")
        return int(count[1])

    @property
    def coarse_sampling(self) -> Sampling:
        if self.sampling:
            return self.sampling
        return "sparse" if self.preset == "paper" else "average"


@dataclass(frozen=True)
class Recipe:
    widths: tuple[int, ...]
    steps: int
    batch: int
    crop: float  # in the mode's own pixels
    rate: float = 5e-3
    decay: float = 0.05
    one_cycle: bool = True
    balance: float = 0.25  # classes are weighted by their prevalence to the minus this
    focus: float = 0.0  # the focal loss's gamma
    pixel_dropout: float = 0.0
    # The weight of a second task, rebuilding the input from the feature. Without it the feature drops what
    # tells no class from another, and EU cannot see that this has changed.
    rebuild: float = 0.0
    hi_alone: bool = False  # ignore the survey, and take all as acquired
    sees_survey: bool = True  # beside its own mode's bands
    any_mix: bool = False  # the one re-scan network, whose pixels are its cells

    def class_weights(self, counts: Array) -> Array:
        return np.asarray(np.maximum(counts / counts.sum(), 1e-3) ** -self.balance)

    @property
    def effort(self) -> float:
        """Return a number that is roughly proportional to the training time."""
        return self.steps * (self.batch * self.crop**2 * self.widths[0] + 1e5)


def first_teacher(options: TrainOptions) -> Recipe:
    """Return the recipe of the network that labels the rest of the tissue when only interiors are annotated.

    A network that sees far learns that all around a pixel is of its class, and misplaces the borders.
    This one sees only a few pixels.
    """
    usual_steps = 250 if options.preset == "quick" else 1000
    return Recipe(widths=(16, 32), steps=options.steps or usual_steps, batch=16, crop=32, hi_alone=True)


def mixed_recipe(options: TrainOptions) -> Recipe:
    if options.preset == "quick":
        return Recipe((32, 64), options.steps or 900, batch=8, crop=24, rate=1.2e-2, decay=0.1, any_mix=True)
    return Recipe((48, 96), options.steps or 6200, batch=8, crop=24, rate=7e-3, decay=0.2, any_mix=True)


def recipe_for(scale: int, options: TrainOptions, *, is_li: bool) -> Recipe:
    """Return the recipe for the network of one mode."""
    widths = (32, 64) if scale < 4 else (16, 32, 64)
    crop = 24 if scale < 4 else min(64, 24 * scale**0.4)
    if options.preset == "paper":
        return Recipe(
            widths,
            options.steps or 5000,
            batch=16,
            crop=crop,
            rate=1e-4,
            decay=0.01,
            one_cycle=False,
            balance=0,
            focus=2,
            pixel_dropout=0.1,
            sees_survey=is_li,
        )
    if options.preset == "quick":
        return Recipe(widths, options.steps or 400, batch=16, crop=crop, rate=1e-2, rebuild=float(is_li))
    return Recipe(widths, options.steps or 2200, batch=16, crop=crop, rebuild=float(is_li))
