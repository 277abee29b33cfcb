"""What the alarm can say is wrong, and what to do about each."""

from enum import Enum


class Cause(Enum):
    """Each value is a reason and its advice. In a reason, `{band}` stands for a band's name."""

    MISSING = "data is missing, as zeros or no values", "Scan that part again."
    FLAT = "band {band} is flat", "Check that band's source and detector, and scan again."
    CLIPPED = "band {band} is clipped at its highest value", "Lower the gain or the exposure, and scan again."
    NO_TISSUE = "no tissue was found", "Check the place on the slide, the signal's units and the tissue mask."
    NO_AMIDE = "band {band} is flat where the other bands show tissue", "Check that band, and scan again."
    MISALIGNED = "the bands look out of line with each other", "Check the stage, and scan again."
    RESPONSE = "the detector's response looks distorted", "Check the gain and the units, and scan again."
    BAND_LEVEL = "band {band} looks too strong or too weak", "Take a new background, and scan again."
    MIXED = "the bands look swapped, or mixed with each other", "Check the bands' names and order."
    BLURRED = "it looks blurred or smeared", "Check the focus, the scan speed and the pixel size."
    ECHOED = "a second image seems to show through", "Check the optics and the stage, and scan again."
    SHADED = "the signal seems to fade across it", "Check the illumination, and take a new background."
    DISPLACED = "lines or pixels look out of place", "Check the stage and the file's export."
    MISSTITCHED = "its strips or tiles do not seem to join", "Check the mosaic's order and overlap."
    NOISY = "it looks noisy", "Check the detector, and scan again."
    STRIPED = "it looks striped or fringed", "Check the source's stability, and scan again."
    SEAM = "a strip or a tile looks unlike its neighbours", "Take a new background, and scan again."
    DAMAGED = "it looks damaged, with no one clear cause", "Look at each band for what is wrong."
    EU = "most of it is unlike the training tissue (EU)", "If the scan is sound, recalibrate or train on it."
    DRUE = "most of it is rebuilt unusually (DRUE)", "If the scan is sound, recalibrate or train on it."

    def reason(self, band: str = "") -> str:
        return str(self.value[0]).replace("{band}", band)

    @property
    def advice(self) -> str:
        return str(self.value[1])
