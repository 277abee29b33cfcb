"""Which files may be stains. The dock and the cores table ask before anything heavy is loaded."""

from pathlib import Path

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".jp2")
SLIDE_SUFFIXES = (".svs", ".ndpi", ".scn")
STAIN_SUFFIXES = (*SLIDE_SUFFIXES, ".tif", ".tiff", ".btf", ".tf8", ".qptiff", *PICTURE_SUFFIXES)


def is_stain_name(name: str | Path) -> bool:
    return Path(name).suffix.lower() in STAIN_SUFFIXES
