"""The modes that a plan may use: the model's, and an instrument's that it was never told of."""

from ..core.modes import SAME_PIXEL, Mode, named_among
from ..model.trained import Model
from ..scan.instrument import Instrument


def modes_on_offer(model: Model, instrument: Instrument | None) -> tuple[Mode, ...]:
    """Return the modes that a plan may use. Its regions name them by their positions among these."""
    modes = model.offers
    if instrument is None:
        return modes
    for offered in instrument.modes:
        bands = offered.bands or model.hi.bands
        mode = model.rescan_networks.mode_for("", bands, offered.pixel)
        is_learned = offered.pixel * (1 + SAME_PIXEL) >= model.hi.pixel_um
        if mode is None or not is_learned or len(mode.bands) != len(bands):
            continue
        if offered.position_among(modes, bands) is None:
            modes += (named_among(mode, modes),)
    return modes


def check_instrument(model: Model, instrument: Instrument) -> None:
    instrument.match(modes_on_offer(model, instrument), model.hi)
