"""A trained model: its segmenters, and all that was calibrated on held-out patients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..alarm.band_fit import BandFit
from ..alarm.damage import DamageCheck
from ..alarm.rescan_limits import RescanLimits
from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.modes import Mode, Sampling
from ..networks.drue import DrueDecoders
from ..networks.expected_gain.by_band import ScanGain
from ..networks.expected_gain.by_mode import GainRegressor
from ..networks.rescan_network.network import MixedInput
from ..networks.unet import AttentionUNet
from ..scan.levelling import UsualLevels
from ..scan.preprocess import Preprocessing
from ..uncertainty.blind import CalibrationSet
from ..uncertainty.distances import Mahalanobis
from .rescan_networks.any_mix import NetworkForAnyMix
from .rescan_networks.each_mode import NetworkForEachMode
from .rescan_networks.interface import RescanNetworks

SIMULATED_MODEL = "This model was trained on simulated data, and says nothing about real tissue."


@dataclass(frozen=True)
class ModeCard:
    """What is known of one mode, besides its tensors."""

    mode: Mode
    preprocessing: Preprocessing
    widths: tuple[int, ...]
    tau_eu: float
    tau_au: float  # for a re-scan in this mode
    survey_tau_au: float  # for a survey in it
    limits: RescanLimits | None  # None where one network serves every re-scan
    f1: tuple[float | None, ...]  # of each class, on the real labels of held-out patients
    forecast_error: float  # of the forecast gain on a held-out core, as a share of that gain
    # The scale of its intervals, from `fit_interval_scale`. It is None with too few whole held-out cores.
    reach: tuple[float, ...] | None = None

    @property
    def macro_f1(self) -> float | None:
        scored = [f1 for f1 in self.f1 if f1 is not None]
        return float(np.mean(scored)) if scored else None


@dataclass(frozen=True)
class MixedCard:
    """What is known of the one network for any mix of re-scans."""

    inputs: MixedInput
    tau_eu: float
    tau_au: float
    limits: dict[int, tuple[RescanLimits, ...]]  # by scale, for each HI band
    band_fit: BandFit | None  # None if HI has no band that LI lacks
    offers: tuple[Mode, ...]  # further sets of bands that plans may ask for
    offers_reach: tuple[float, ...] | None = None  # as `ModeCard.reach`, from plans that used them


@dataclass(frozen=True)
class ModelCard:
    """What a model is. It names no patient, core or file, because models get shared."""

    classes: tuple[TissueClass, ...]
    modes: tuple[ModeCard, ...]
    sampling: Sampling
    preset: str
    seed: int
    simulated: bool  # trained on simulated tissue
    tau_drue: float
    tissue_level: float | None  # Amide I below this is bare slide
    prevalence: tuple[float, ...]  # each class's share of the training tissue
    spectra: tuple[tuple[float | None, ...], ...]  # each class's mean in the LI bands
    masked_share: tuple[float, ...]  # of each annotated class, removed by the tissue mask
    training_cores: int
    held_out_cores: int
    patients: int
    fingerprints: tuple[str, ...]  # hashes by which `evaluate` knows the cores that the model has seen
    notes: tuple[str, ...]
    usual_levels: UsualLevels | None = None  # for a model that levels each scan
    # The alarm's limits for a piece's median, as multiples of τ_EU and τ_DRUE. Format 1 fitted none.
    alarm_eu: float = 1.25
    alarm_drue: float = 1.25
    mixed: MixedCard | None = None  # None with a network for each mode: Oh's recipe, and format 1
    added_classes: int = 0  # the last so many were taught, and only the survey's network knows them
    held_out_tissue: float = 0.0  # LI pixels of the median core on which the intervals were calibrated

    @property
    def trained_classes(self) -> int:
        return len(self.classes) - self.added_classes


@dataclass(frozen=True, eq=False)
class Segmenter:
    network: AttentionUNet
    eu_distance: Mahalanobis
    gain: GainRegressor | ScanGain  # of a further scan, from this network's features


@dataclass(frozen=True, eq=False)
class TaughtPixels:
    """Some of what a model was taught, by which it keeps that when it is taught more."""

    networks: Array  # (pixel,) the position of the segmenter whose feature it is
    features: Array  # (pixel, feature)


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    segmenters: tuple[Segmenter, ...]  # the survey's; then the mixed one, or one for each further mode
    decoders: DrueDecoders
    calibration: CalibrationSet
    damage: DamageCheck | None  # None in a model of format 1
    taught: TaughtPixels | None = None

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        return tuple(entry.mode for entry in self.card.modes)

    @cached_property
    def rescan_networks(self) -> RescanNetworks:
        if self.card.mixed:
            return NetworkForAnyMix(self.card, self.card.mixed)
        return NetworkForEachMode(self.card)

    @property
    def offers(self) -> tuple[Mode, ...]:
        """Return the modes, and then all else that a plan may ask for."""
        return (*self.modes, *self.rescan_networks.further_offers)

    def nearest_mode(self, mode: Mode) -> int:
        """Return the position of the one among `modes`, the survey aside, that is most like this mode."""

        def distance(position: int) -> tuple[int, int]:
            candidate = self.modes[position]
            unshared_bands = set(candidate.bands) ^ set(mode.bands)
            return abs(candidate.scale - mode.scale), len(unshared_bands)

        return min(range(1, len(self.modes)), key=distance)

    def reach(self, mode: Mode) -> tuple[float, ...] | None:
        """Return the scale of each class's interval, for tissue that was re-scanned in this mode."""
        return self.rescan_networks.offer_reach(mode) or self.card.modes[self.nearest_mode(mode)].reach

    def segmenter_position(self, mode: int) -> int:
        """Return the position among `segmenters` of the one for a survey in this mode."""
        return self.rescan_networks.position(self.modes[mode]) if mode else 0

    def segmenter(self, mode: int) -> Segmenter:
        """Return the segmenter for a survey in this mode."""
        return self.segmenters[self.segmenter_position(mode)]

    def rescan_segmenter(self, mode: Mode) -> Segmenter:
        return self.segmenters[self.rescan_networks.position(mode)]

    def rescan_card(self, mode: Mode) -> ModeCard | MixedCard:
        """Return the card that has the thresholds for a re-scan in this mode."""
        return self.rescan_networks.thresholds(mode)

    @property
    def li(self) -> Mode:
        return self.modes[0]

    @property
    def hi(self) -> Mode:
        return self.modes[-1]

    @property
    def classes(self) -> tuple[TissueClass, ...]:
        return self.card.classes

    @cached_property
    def class_values(self) -> Array:
        """Return the value that maps show for each of the networks' outputs."""
        values = [entry.value for entry in self.classes]
        return np.array(values, np.min_scalar_type(max(values)))
