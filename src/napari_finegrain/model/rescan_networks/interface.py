"""What can be asked of a model's re-scan networks, whichever design they have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from torch import Tensor

from ...alarm.band_fit import BandFit
from ...alarm.rescan_limits import RescanLimits
from ...core.arrays import Array
from ...core.bands import Band
from ...core.modes import Mode
from ...core.windows import Window
from ...networks.runtime import Runtime

if TYPE_CHECKING:
    from ..trained import MixedCard, ModeCard, ModelCard


class LevelledScan(NamedTuple):
    bands: Sequence[Band]
    scale: int
    box: Window  # counted from the corner of the window that was asked for
    values: Tensor  # (band, row, col), NaN where nothing was acquired


class Acquired(Protocol):
    """All that has been scanned within one window."""

    @property
    def window(self) -> Window: ...

    def survey_input(self) -> Tensor:
        """Return the input of the survey's network."""

    def in_mode(self, mode: Mode) -> tuple[Tensor, Array]:
        """Return one mode's levelled bands, and the mask of its pixels that have data."""

    def scans(self) -> Iterable[LevelledScan]:
        """Return the survey's HI bands and then every re-scan, the poorest first."""


class NetworkRun(NamedTuple):
    """One run of a network over re-scanned tissue."""

    mode: Mode
    scan_key: int | None  # None if the run takes every scan

    def covers(self, scan_keys: Array) -> Array:
        """Return where the run answers, from the key of each pixel's scan, which is 0 for none."""
        covered: Array = scan_keys > 0 if self.scan_key is None else scan_keys == self.scan_key
        return covered


class RescanNetworks(ABC):
    """Says which network answers for a re-scan, what it takes in, and which limits hold for it.

    The defaults describe networks that know the model's own modes and no others.
    """

    learned_scales: tuple[int, ...] = ()  # at which any choice of HI bands is taken
    fixed_modes: tuple[Mode, ...] = ()  # that a delivered scan must fit, if `mode_for` makes none
    further_offers: tuple[Mode, ...] = ()  # that a plan may ask for, beyond the model's modes
    band_fit: BandFit | None = None
    refines_survey = False  # whether a survey that is richer than LI gets their answer on the HI grid
    forecasts_gain = False  # whether the gain of a further scan is forecast from their features

    def __init__(self, card: ModelCard) -> None:
        self._card = card
        self._modes = tuple(mode_card.mode for mode_card in card.modes)
        self._hi = self._modes[-1]

    @abstractmethod
    def position(self, mode: Mode) -> int:
        """Return the position, among the model's segmenters, of the one for this mode."""

    @abstractmethod
    def thresholds(self, mode: Mode) -> ModeCard | MixedCard:
        """Return the card that has τ_EU and τ_AU for a re-scan in this mode."""

    @abstractmethod
    def limits(self, mode: Mode) -> RescanLimits:
        """Return the alarm's limits for a re-scan in this mode."""

    @abstractmethod
    def runs(self, scans: Mapping[int, Mode]) -> list[NetworkRun]:
        """Return the runs that together answer for these scans."""

    @abstractmethod
    def input_scale(self, mode: Mode) -> int:
        """Return how many of the network's own pixels lie along an LI pixel."""

    @abstractmethod
    def answer_scale(self, mode: Mode) -> int:
        """Return how many pixels of the network's answer lie along an LI pixel."""

    @abstractmethod
    def tile_side(self, mode: Mode, side: int) -> int:
        """Return the side in LI pixels of a tile that has this side in the network's own."""

    @abstractmethod
    def run_windows(self, area: Window, mode: Mode, side: int) -> Iterable[Window]:
        """Return the windows in which a run works through one of fusion's areas."""

    @abstractmethod
    def network_input(self, acquired: Acquired, mode: Mode, runtime: Runtime) -> tuple[Tensor, Array]:
        """Return the (channel, row, col) input, and the scale at which it holds each HI band.

        The scales are (band, row, col) on the LI grid, and 0 where the band is not held.
        """

    def mode_for(self, name: str, bands: Sequence[Band], pixel_um: float) -> Mode | None:
        """Return a mode for a scan that the model was never told of, or None if it cannot be taken."""
        return None

    def offer_reach(self, mode: Mode) -> tuple[float, ...] | None:
        """Return the scale of the intervals, if the mode is a further offer and one was fitted for those."""
        return None

    def for_interpolation(self, survey_probabilities: Array) -> Array:
        """Return the survey's (class, row, col) probabilities as they are drawn beside these networks'."""
        return survey_probabilities

    def card_with_offers_reach(self, reach: tuple[float, ...] | None) -> ModelCard:
        """Return the model's card, with this scale for the intervals of the further offers."""
        return self._card

    def card_with_shared_tau_au(self, adjust: Callable[[float], float]) -> ModelCard:
        """Return the model's card, after adjusting the τ_AU that all modes share, if there is one."""
        return self._card
