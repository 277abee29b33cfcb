"""The modes that a plan may use: the model's, and an instrument's that it was never told of."""

from collections.abc import Sequence

from ..core.bands import Band, find_band
from ..core.modes import SAME_PIXEL, Mode, named_among, scale_of
from ..model.trained import Model
from ..scan.instrument import Instrument


def any_mode(model: Model, name: str, bands: Sequence[Band], pixel_um: float) -> Mode | None:
    """A scan as the network for any mix takes it: its HI bands, averaged down to a scale that was learned."""
    scale = scale_of(pixel_um, model.li.pixel_um)
    own = tuple(band for band in model.hi.bands if find_band(band, bands) is not None)
    if model.card.mixed is None or scale < 1 or not own:
        return None
    return Mode(name, own, pixel_um, model.card.mixed.inputs.learned(scale), simulated=True)


def modes_on_offer(model: Model, instrument: Instrument | None) -> tuple[Mode, ...]:
    """A plan's regions name their modes by their positions among these."""
    modes = model.offers
    for offered in instrument.modes if instrument else ():
        bands = offered.bands or model.hi.bands
        mode = any_mode(model, "", bands, offered.pixel)
        is_learned = offered.pixel * (1 + SAME_PIXEL) >= model.hi.pixel_um
        if (
            mode
            and is_learned
            and len(mode.bands) == len(bands)
            and offered.position_among(modes, bands) is None
        ):
            modes += (named_among(mode, modes),)
    return modes


def check_instrument(model: Model, instrument: Instrument) -> None:
    instrument.match(modes_on_offer(model, instrument), model.hi)
