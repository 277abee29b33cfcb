"""One network for any mix of bands and pixel sizes, which takes all the re-scans at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...alarm.rescan_limits import RescanLimits, combined
from ...core.arrays import Array
from ...core.bands import Band, find_band
from ...core.modes import Mode, scale_of
from ...core.windows import Window
from ...networks.inference import sharpened
from ...networks.rescan_network.network import Held
from ...networks.runtime import Runtime
from ...scan.tensors import block_sums, enlarged, has_gaps
from .interface import Acquired, NetworkRun, RescanNetworks

if TYPE_CHECKING:
    from ..trained import MixedCard, ModelCard


class NetworkForAnyMix(RescanNetworks):
    refines_survey = True
    forecasts_gain = True

    def __init__(self, card: ModelCard, mixed: MixedCard) -> None:
        super().__init__(card)
        self._mixed = mixed
        self.learned_scales = mixed.inputs.scales
        self.further_offers = mixed.offers
        self.band_fit = mixed.band_fit

    def position(self, mode: Mode) -> int:
        return 1

    def thresholds(self, mode: Mode) -> MixedCard:
        return self._mixed

    def limits(self, mode: Mode) -> RescanLimits:
        by_band = self._mixed.limits[mode.scale]
        return combined([by_band[self._hi.bands.index(band)] for band in mode.bands])

    def runs(self, scans: Mapping[int, Mode]) -> list[NetworkRun]:
        return [NetworkRun(self._hi, None)]

    def input_scale(self, mode: Mode) -> int:
        return self._mixed.inputs.cells.scale

    def answer_scale(self, mode: Mode) -> int:
        return self._hi.scale

    def tile_side(self, mode: Mode, side: int) -> int:
        # The answer is finer than the network's own pixels, so it limits a tile too.
        return max(1, side // max(self.input_scale(mode), self._hi.scale // 4))

    def run_windows(self, area: Window, mode: Mode, side: int) -> Iterable[Window]:
        return [area]

    def network_input(self, acquired: Acquired, mode: Mode, runtime: Runtime) -> tuple[Tensor, Array]:
        held = self._finest_held(acquired, runtime.device)
        images = self._mixed.inputs(acquired.survey_input()[None], held, runtime.dtype)
        return images[0], held.scales[0].cpu().numpy()

    def mode_for(self, name: str, bands: Sequence[Band], pixel_um: float) -> Mode | None:
        """Return the scan's HI bands as a mode, averaged down to a scale that was learned."""
        scale = scale_of(pixel_um, self._modes[0].pixel_um)
        hi_bands = tuple(band for band in self._hi.bands if find_band(band, bands) is not None)
        if scale < 1 or not hi_bands:
            return None
        return Mode(name, hi_bands, pixel_um, self._mixed.inputs.learned(scale), simulated=True)

    def offer_reach(self, mode: Mode) -> tuple[float, ...] | None:
        is_offer = any(offer.covers(mode) and mode.covers(offer) for offer in self.further_offers)
        return self._mixed.offers_reach if is_offer else None

    def for_interpolation(self, survey_probabilities: Array) -> Array:
        return sharpened(survey_probabilities)

    def card_with_offers_reach(self, reach: tuple[float, ...] | None) -> ModelCard:
        return replace(self._card, mixed=replace(self._mixed, offers_reach=reach))

    def card_with_shared_tau_au(self, adjust: Callable[[float], float]) -> ModelCard:
        return replace(self._card, mixed=replace(self._mixed, tau_au=adjust(self._mixed.tau_au)))

    def _finest_held(self, acquired: Acquired, device: torch.device) -> Held:
        """Return the finest data of each band at each place. Of two that are as fine, the later wins."""
        inputs = self._mixed.inputs
        cells = inputs.cells
        hi_bands = self._hi.bands
        height, width = acquired.window.shape
        on_cells = (height * cells.scale, width * cells.scale)
        scales = torch.zeros((len(hi_bands), height, width), dtype=torch.uint8, device=device)
        means = torch.zeros((len(hi_bands), *on_cells), device=device)
        details = None
        for bands, scale, box, scan in acquired.scans():
            positions = [hi_bands.index(band) for band in bands]
            cell_box = box.slices(cells.scale)
            scan_means, scan_details = inputs.describe(scan, scale, positions)
            is_finest = scales[positions, *box.slices()] <= scale
            if has_gaps(scan):
                is_finest &= block_sums(scan.isnan().float(), scale) <= scale**2 / 2
            if details is None and scan_details is not None:
                details = means.new_zeros((len(hi_bands), cells.details, *on_cells))
            finest_cells = enlarged(is_finest, cells.scale)
            for in_scan, position in enumerate(positions):
                scales[position, *box.slices()].masked_fill_(is_finest[in_scan], scale)
                _put(means[position, *cell_box], scan_means[in_scan], finest_cells[in_scan])
                if details is not None and scan_details is not None:
                    _put(details[position, :, *cell_box], scan_details[in_scan], finest_cells[in_scan])
        return Held(scales[None], means[None], None if details is None else details[None])


def _put(target: Tensor, values: Tensor, where: Tensor) -> None:
    torch.where(where, values, target, out=target)
