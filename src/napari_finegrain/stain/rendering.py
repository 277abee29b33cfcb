"""How a scan's bands become a picture of tissue: a computed H&E, or a mix of coloured bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads ndimage only when it is used, and so not as the dock starts

from ..core.arrays import Array
from ..core.bands import Band, band_name
from ..scan.preprocess import amide_index, silent_bands

Sample = Callable[[Band], Array]  # a band's values at some pixels, the same for every band

MIX_COLOURS = ("#3D7BFF", "#FF3DD8", "#3DFF6E", "#FFC83D")
# The optical density of each dye in red, green and blue.
_HAEMATOXYLIN = (1.35, 1.55, 0.62)
_EOSIN = (0.16, 1.3, 0.62)
_GLASS = 247  # the brightness of bare glass, out of 255
# Nucleic acid absorbs at both of these wavenumbers, and collagen most at the second.
_PHOSPHATE = 1080.0
_COLLAGEN = 1238.0
_TROUGHS = {_PHOSPHATE: (990.0, 1140.0), _COLLAGEN: (1185.0, 1295.0)}  # either side of each peak
_NEAR_CM1 = 12.0  # a band this close to a peak or a trough stands for it


def through_dyes(haematoxylin: Array, eosin: Array) -> Array:
    """Return white light through both dyes, by Beer and Lambert's law, as (row, col, 3) uint8.

    An amount of 1 is a strong stain.
    """
    channels = [
        _GLASS * np.exp(-(haematoxylin_density * haematoxylin + eosin_density * eosin).clip(0))
        for haematoxylin_density, eosin_density in zip(_HAEMATOXYLIN, _EOSIN, strict=True)
    ]
    return np.stack(channels, axis=-1).astype(np.uint8)


@dataclass(frozen=True)
class Channel:
    band: Band
    colour: str = ""
    low: float = 0.0
    high: float = 1.0
    baseline: tuple[tuple[Band, float], ...] = ()  # bands that are taken off it, with their weights

    @property
    def bands(self) -> tuple[Band, ...]:
        return self.band, *(band for band, _ in self.baseline)

    def height(self, sample: Sample) -> Array:
        baseline = sum(weight * sample(band) for band, weight in self.baseline)
        return np.asarray(sample(self.band) - baseline)

    def scaled(self, sample: Sample) -> Array:
        return np.asarray(np.nan_to_num((self.height(sample) - self.low) / (self.high - self.low)).clip(0))


@dataclass(frozen=True)
class BandMix:
    channels: tuple[Channel, ...]
    brightness: float = 1.0  # less where the bands rise together, which would burn out

    @property
    def names(self) -> list[str]:
        return [_with_unit(channel.band) for channel in self.channels]

    @property
    def title(self) -> str:
        return "False colour"

    @property
    def bands(self) -> tuple[Band, ...]:
        return tuple(channel.band for channel in self.channels)

    def picture(self, sample: Sample) -> Array:
        return np.asarray(np.clip(self.brightness * self.light(sample), 0, 255), np.uint8)

    def light(self, sample: Sample) -> Array:
        def light_of(channel: Channel) -> Array:
            colour = np.frombuffer(bytes.fromhex(channel.colour[1:]), np.uint8)
            return np.asarray(channel.scaled(sample).clip(0, 1)[..., None] * colour)

        return np.asarray(sum(light_of(channel) for channel in self.channels))


@dataclass(frozen=True)
class VirtualStain:
    """A virtual stain shows two bands as haematoxylin and eosin."""

    nuclei: Channel
    protein: Channel
    # In infrared, stroma absorbs in the nuclei's band too, by `stroma_share` of what it does in its own.
    stroma: Channel | None = None
    stroma_share: float = 0.0
    strength: float = 1.0  # of haematoxylin

    @property
    def names(self) -> list[str]:
        return [f"nuclei: {_with_unit(self.nuclei.band)}", f"protein: {_with_unit(self.protein.band)}"]

    @property
    def channels(self) -> tuple[Channel, ...]:
        return replace(self.nuclei, colour="#3F3485"), replace(self.protein, colour="#DD6399")

    @property
    def title(self) -> str:
        return f"Virtual H&E, computed from {band_name(self.nuclei.band)} and {band_name(self.protein.band)}"

    @property
    def bands(self) -> tuple[Band, ...]:
        channels = filter(None, (self.nuclei, self.protein, self.stroma))
        return tuple(dict.fromkeys(band for channel in channels for band in channel.bands))

    def dyes(self, sample: Sample) -> tuple[Array, Array]:
        nuclei = self.nuclei.scaled(sample)
        protein = self.protein.scaled(sample)
        if self.stroma:
            in_tissue = (2 * protein).clip(0, 1) ** 2
            nuclei = (nuclei - self.stroma_share * self.stroma.scaled(sample)) * in_tissue
        return self.strength * nuclei, 0.7 * protein

    def picture(self, sample: Sample) -> Array:
        # The dyes are smoothed, so that noise does not show as grain.
        smooth = (scipy.ndimage.gaussian_filter(dye, 0.6).clip(0, 1.5) for dye in self.dyes(sample))
        return through_dyes(*smooth)


Look = BandMix | VirtualStain


def display_range(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0.0, 1.0
    low, high = np.quantile(finite, [0.01, 0.995]).tolist()
    if high > low:
        return low, high
    return low, low + 1


def band_mix(bands: Sequence[Band], sample: Sample) -> BandMix:
    channels = []
    for band, colour in zip(bands, MIX_COLOURS, strict=False):
        values = np.nan_to_num(sample(band))
        low, high = display_range(values)
        # Bare slide lies far below all tissue in infrared, and would leave the tissue no contrast.
        if not isinstance(band, str):
            tissue = values[values > low + 0.25 * (high - low)]
            if tissue.size:
                low = (low + 3 * float(np.quantile(tissue, 0.02))) / 4
        channels.append(Channel(band, colour, low, max(high, low + 1e-6)))
    light = BandMix(tuple(channels)).light(sample)
    brightest = float(np.quantile(light.max(axis=-1), 0.97))
    return BandMix(tuple(channels), 255 / max(255, brightest))


def infrared_dyes(bands: Sequence[Band]) -> tuple[Band, Band] | None:
    """Return the bands of nucleic acid and of protein, or None unless both are there."""
    amide = amide_index(bands)
    acid = _near(_PHOSPHATE, bands) or _near(_COLLAGEN, bands)
    return None if amide is None or acid is None else (acid, bands[amide])


def virtual_stain(nuclei: Band, protein: Band, bands: Sequence[Band], sample: Sample) -> VirtualStain:
    """Return a stain whose limits suit this scan, so its colours cannot be compared with another's."""
    if amide_index([protein]) is None:
        nuclei_channel, protein_channel = band_mix([nuclei, protein], sample).channels
        return VirtualStain(nuclei_channel, protein_channel)
    amide = _peak(protein, bands).height(sample)
    low, high = display_range(amide)
    bare = amide < min(low + 0.1 * (high - low), 0.3 * high)

    def ranged(band: Band) -> Channel:
        peak = _peak(band, bands)
        heights = peak.height(sample)
        zero = float(np.nan_to_num(np.median(heights[bare]))) if bare.any() else 0.0
        _, highest = display_range(heights)
        return replace(peak, low=zero, high=max(highest, zero + 1e-6))

    collagen = _near(_COLLAGEN, bands)
    stroma = ranged(protein if collagen is None or collagen == nuclei else collagen)
    stain = VirtualStain(ranged(nuclei), ranged(protein), stroma)
    tissue = (stain.protein.scaled(sample) > 0.25) & (stroma.scaled(sample) > 0)
    if not tissue.any():
        return stain
    ratios = stain.nuclei.scaled(sample)[tissue] / stroma.scaled(sample)[tissue]
    stain = replace(stain, stroma_share=float(np.quantile(ratios, 0.2)))
    haematoxylin, _ = stain.dyes(sample)
    darkest = float(np.quantile(haematoxylin[tissue], 0.99))
    return replace(stain, strength=0.9 / max(darkest, 0.05))


def _near(wavenumber: float, bands: Sequence[Band]) -> float | None:
    near = [band for band in bands if not isinstance(band, str) and abs(band - wavenumber) <= _NEAR_CM1]
    return min(near, key=lambda band: abs(band - wavenumber), default=None)


def _peak(band: Band, bands: Sequence[Band]) -> Channel:
    """Return a channel that measures the band's height above its baseline.

    The baseline joins the troughs on either side, if they were measured. Otherwise it is a band in which
    nothing absorbs.
    """
    for centre, troughs in _TROUGHS.items():
        left, right = (_near(trough, bands) for trough in troughs)
        wavenumber = _near(centre, [band])
        if left and right and wavenumber:
            share = (wavenumber - left) / (right - left)
            return Channel(band, baseline=((left, 1 - share), (right, share)))
    return Channel(band, baseline=tuple((silent, 1.0) for silent in silent_bands(bands)[:1]))


def _with_unit(band: Band) -> str:
    return band if isinstance(band, str) else f"{band_name(band)} cm⁻¹"
