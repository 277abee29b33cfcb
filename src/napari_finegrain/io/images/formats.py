"""Which reader opens a path, and which of a folder's files are scans."""

import re
from pathlib import Path

from ...core.errors import FinegrainError
from ..files import find_beside, reading, visible_files

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
TABLE_SUFFIXES = (".csv", ".tab", ".tsv")
ENVI_DATA_SUFFIXES = (".dat", ".img", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi")
ZARR_MARKERS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")

_READERS = {
    **dict.fromkeys(TIFF_SUFFIXES, "tiff"),
    **dict.fromkeys((".hdr", *ENVI_DATA_SUFFIXES), "envi"),
    **dict.fromkeys((".dmt", ".dmd", ".bsp"), "agilent"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    **dict.fromkeys((".npy", ".npz"), "numpy_files"),
    **dict.fromkeys((".xyz", *TABLE_SUFFIXES), "spectra_table"),
    ".mat": "matlab",
    ".ptir": "ptir",
    ".zarr": "ome_zarr",
    ".fsm": "perkinelmer",
    ".map": "omnic",
}
IMAGE_SUFFIXES = tuple(_READERS)

_THROUGH_QUASAR = "Export it as ENVI, or open it in Quasar and save it as .xyz or .mat."
_NOT_READ = {
    r"\.\d+": f"a Bruker OPUS file. {_THROUGH_QUASAR}",
    r"\.wdf": f"a Renishaw WiRE file. {_THROUGH_QUASAR}",
    r"\.(spc|spa|spg|sp|dpt|dx|jdx)": f"a file of single spectra. For a map: {_THROUGH_QUASAR}",
    r"\.mapx": "a Thermo OMNIC Paradigm map. Export it as ENVI.",
    r"\.(imzml|ibd)": "an imzML file. Export the ion images that you need as one OME-TIFF.",
    r"\.(czi|nd2|lif|oir|vsi|svs|ndpi|mrxs)": "a microscope's own file. Make it OME-TIFF in QuPath.",
    r"\.ome": "the companion of an OME-TIFF. Open one of the .ome.tif files beside it.",
}


def identify(path: Path) -> tuple[str, Path]:
    """Return the module that reads this path, and the path to give it."""
    if path.is_dir():
        return _identify_folder(path)
    if path.name in ZARR_MARKERS:
        return "ome_zarr", path.parent
    suffix = path.suffix.lower()
    # Agilent writes an ENVI header too, which lacks the pixel size and has the image upside down.
    if suffix in (".dat", ".hdr"):
        settings = find_beside(path, f"{path.stem}.bsp")
        if settings and find_beside(path, f"{path.stem}.dat"):
            return "agilent", settings
    if suffix in _READERS:
        return _READERS[suffix], path
    if find_beside(path, f"{path.name}.hdr", f"{path.stem}.hdr"):
        return "envi", path
    for pattern, advice in _NOT_READ.items():
        if re.fullmatch(pattern, suffix):
            raise FinegrainError(f"{path} cannot be opened here: by its name, it is {advice}")
    raise FinegrainError(
        f"{path} is not in a known image format. Export it as ENVI or MATLAB, as Spero and most "
        f"other instruments can, or use one of {' '.join(IMAGE_SUFFIXES)}."
    )


def find_stacks(folder: str | Path) -> list[Path]:
    """Return each scan in a folder once, without its companion files."""
    folder = Path(folder)
    with reading(folder):
        if _is_zarr(folder):
            return [folder]
        entries = visible_files(folder)
        names = {entry.name.casefold() for entry in entries}
        return [entry for entry in entries if _is_scan(entry, names)]


def _is_scan(path: Path, neighbours: set[str]) -> bool:
    suffix = path.suffix.lower()
    stem = path.stem.casefold()
    if path.is_dir():
        return _is_zarr(path) or any(
            entry.suffix.lower() in (*TIFF_SUFFIXES, ".dmt") for entry in visible_files(path)
        )
    if suffix == ".hdr":
        has_agilent_settings = f"{stem}.bsp" in neighbours or f"{stem}.dmt" in neighbours
        is_agilent_companion = has_agilent_settings and f"{stem}.dat" in neighbours
        return not is_agilent_companion
    if suffix in TABLE_SUFFIXES:
        with path.open("rb") as file:
            return b"map_x" in file.read(2**20)
    if suffix == ".dat":
        return f"{stem}.bsp" in neighbours
    return suffix in _READERS and suffix not in (*ENVI_DATA_SUFFIXES, ".bsp", ".dmd")


def _is_zarr(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in ZARR_MARKERS)


def _identify_folder(folder: Path) -> tuple[str, Path]:
    if _is_zarr(folder):
        return "ome_zarr", folder
    scans = [scan for scan in find_stacks(folder) if scan.is_file()]
    if len(scans) == 1 and scans[0].suffix.lower() not in TIFF_SUFFIXES:
        return identify(scans[0])
    if scans and all(scan.suffix.lower() in TIFF_SUFFIXES for scan in scans):
        return "band_folder", folder
    cause = "several scans" if scans else "no scan"
    raise FinegrainError(f"{folder} holds {cause}. Choose a scan's file, or a folder with one TIFF a band.")
