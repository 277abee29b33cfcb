"""A network for each re-scan mode, as in Oh's recipe and in models of format 1."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from ...alarm.rescan_limits import RescanLimits
from ...core.arrays import Array, block_mean
from ...core.modes import Mode, scales_in
from ...core.windows import Window
from ...networks.inference import rescan_input
from ...networks.runtime import Runtime
from .interface import Acquired, NetworkRun, RescanNetworks

if TYPE_CHECKING:
    from ..trained import ModeCard, ModelCard


class NetworkForEachMode(RescanNetworks):
    def __init__(self, card: ModelCard) -> None:
        super().__init__(card)
        self.fixed_modes = self._modes

    def position(self, mode: Mode) -> int:
        return self._modes.index(mode)

    def thresholds(self, mode: Mode) -> ModeCard:
        return self._mode_card(mode)

    def limits(self, mode: Mode) -> RescanLimits:
        limits = self._mode_card(mode).limits
        assert limits is not None
        return limits

    def runs(self, scans: Mapping[int, Mode]) -> list[NetworkRun]:
        return [NetworkRun(mode, key) for key, mode in scans.items()]

    def input_scale(self, mode: Mode) -> int:
        return mode.scale

    def answer_scale(self, mode: Mode) -> int:
        return mode.scale

    def tile_side(self, mode: Mode, side: int) -> int:
        return max(1, side // mode.scale)

    def run_windows(self, area: Window, mode: Mode, side: int) -> Iterable[Window]:
        return area.even_tiles(self.tile_side(mode, side))

    def network_input(self, acquired: Acquired, mode: Mode, runtime: Runtime) -> tuple[Tensor, Array]:
        levelled, has_data = acquired.in_mode(mode)
        rescan = self._mode_card(mode).preprocessing.apply(levelled)
        image = rescan_input(acquired.survey_input(), rescan)
        mode_scales = np.array(scales_in(mode, self._hi.bands), np.uint8)[:, None, None]
        is_held = block_mean(has_data, mode.scale) >= 0.5
        return image, mode_scales * is_held

    def _mode_card(self, mode: Mode) -> ModeCard:
        return self._card.modes[self.position(mode)]
