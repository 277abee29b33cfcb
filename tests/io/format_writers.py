"""Small files in every image format, all holding the same asymmetric cube."""

import json
import math
import os
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr

from napari_finegrain.io.ome_writer import write_stack
from napari_finegrain.scan.stack import Stack

BANDS = (1655.0, 1080.0, 1545.5, 1238.0)
EVEN_BANDS = (1000.0, 1008.0, 1016.0, 1024.0)  # for formats that store a start and a step
CUBE = np.random.default_rng(0).random((4, 8, 12), np.float32)
BY_PIXEL = CUBE.transpose(1, 2, 0)
AMPLITUDE, DC = "//ZI/*/DEMODS/0/R", "//Func/Abs(//zi/*/demods/0/auxin1)"


def real_samples() -> Path:
    folder = Path(os.environ.get("FINEGRAIN_DATA", ""), "formats")
    if not (folder / "expected.json").exists():
        pytest.skip("set FINEGRAIN_DATA to the folder with the real sample files")
    return folder


def ome_tiff(folder):
    write_stack(folder / "a.ome.tif", Stack(CUBE, BANDS, (2.0, 3.0)))
    return folder / "a.ome.tif"


def imagej_tiff(folder):
    metadata = {"axes": "CYX", "unit": "um", "Labels": [f"{band} cm-1" for band in BANDS]}
    tifffile.imwrite(folder / "a.tif", CUBE, imagej=True, resolution=(1 / 3, 1 / 2), metadata=metadata)
    return folder / "a.tif"


def lzw_tiff(folder):
    tifffile.imwrite(folder / "a.tif", CUBE, photometric="minisblack", compression="lzw", metadata=None)
    return folder / "a.tif"


def band_folder(folder):
    for number, (band, plane) in enumerate(zip(BANDS, CUBE, strict=True)):
        tifffile.imwrite(folder / f"core2041_{number}_{band:g}.tif", plane, compression="zlib")
    return folder


def envi(folder, cube=CUBE, *, data="a.dat", header="a.hdr", encoding="utf-8", **changes):
    """A change of None leaves that line out. Underscores in its name are spaces."""
    bands, lines, samples = cube.shape
    fields = {"samples": samples, "lines": lines, "bands": bands, "header_offset": 0, "data_type": 4}
    fields |= {"interleave": "bsq", "byte_order": 0, "wavelength": f"{{{', '.join(map(str, BANDS))}}}"}
    fields |= changes
    order = {"bil": (1, 0, 2), "bip": (1, 2, 0)}.get(str(fields["interleave"]).lower(), (0, 1, 2))
    stored = cube.transpose(order).astype(cube.dtype.newbyteorder(">" if fields["byte_order"] else "<"))
    (folder / data).write_bytes(bytes(fields["header_offset"] or 0) + stored.tobytes())
    text = "".join(
        f"{key.replace('_', ' ')} = {item}\r\n" for key, item in fields.items() if item is not None
    )
    (folder / header).write_bytes(f"ENVI\r\n{text}".encode(encoding))
    return folder / header


def compound_file(path, stream):
    """An OLE file with the one stream Spectra/1, whose sectors are stored last first."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    count = max(8, math.ceil(len(stream) / 512))
    stream = stream.ljust(512 * count, b"\0")

    def entry(name, kind, child, start, size):
        text = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3I36xIQ", text, len(text), kind, 1, free, free, child, start, size)

    magic = bytes.fromhex("d0cf11e0a1b11ae1")
    header = struct.pack("<8s16x5H10x9I", magic, 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0)
    table = struct.pack(f"<{count + 2}I", 0xFFFFFFFD, end, end, *range(2, count + 1))
    directory = entry("Root Entry", 5, 1, end, 0) + entry("Spectra", 1, 2, 0, 0)
    directory += entry("1", 2, free, count + 1, len(stream))
    sectors = [stream[start : start + 512] for start in range(0, len(stream), 512)]
    start = header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + directory.ljust(512, b"\0")
    path.write_bytes(start + b"".join(reversed(sectors)))


def agilent_settings(path, unit="Absorbance"):
    axis = b"Data" + bytes(12) + b"1.00" + struct.pack("<12xd4xi4xi", 8.0, 125, 4)
    units = b"Parms" + bytes(40) + b"Wavenumber" + struct.pack("<3i", 4, len(unit), len(unit)) + unit.encode()
    pixel = b"FPA Pixel Size" + bytes(40) + b"1.00" + struct.pack("<12xd", 5.5)
    # The aggregation falls across the first sector break.
    compound_file(
        path, (axis + units + pixel).ljust(500, b"\0") + b"PixelAggregationSize" + bytes(44) + b"32"
    )


def agilent_pixels(path, tile):
    preamble = b"\x00rG\x00".ljust(24, b"\0") + struct.pack("<HH", *tile.shape[1:])
    path.write_bytes(preamble.ljust(1020, b"\0") + tile[:, ::-1].tobytes())


def agilent_mosaic(folder, name="Core"):
    agilent_settings(folder / f"{name.lower()}.dmt")
    for down in range(2):
        for across in range(3):
            tile = CUBE[:, 4 * down : 4 * down + 4, 4 * across : 4 * across + 4]
            agilent_pixels(folder / f"{name}_{across:04}_{down:04}.dmd", tile)
    (folder / "IrMosaicInfo.cfg").write_text(
        "[GridInfo]\nIrCollectFilesX=3\nIrCollectFilesY=2\n[IrMosaicStageCoOrdinates]\n"
        "IrCollectStartStageCoOrdinatesAbsX=-30.5\nIrCollectStartStageCoOrdinatesAbsY=12,25\n"
    )
    return folder / f"{name.lower()}.dmt"


def _label(node, **attributes):
    for key, value in attributes.items():
        node.attrs[key] = np.bytes_(value) if isinstance(value, str) else np.atleast_1d(value)


def ptir_4(folder):
    rows, cols = np.indices(CUBE.shape[1:]).reshape(2, -1)
    with h5py.File(folder / "a.ptir", "w") as file:
        for number, signals in enumerate([["ramanIntensity"], [DC, AMPLITUDE]]):
            group = file.create_group(f"Measurement_{number:03}")
            group["Position_Values"] = np.column_stack([100 + 3 * cols, -50 + 2 * rows]).astype("f4")
            group["Spectroscopic_Values"] = [BANDS]
            for channel, signal in enumerate(signals):
                spectra = BY_PIXEL[::-1].reshape(-1, 4) + (signal != AMPLITUDE)
                group.create_dataset(f"Channel_{channel:03}/Raw_Data", data=spectra, compression="gzip")
                _label(group[f"Channel_{channel:03}"], DataSignal=signal)
    return folder / "a.ptir"


def ptir_measurement(file, name, kind, data, signal=AMPLITUDE, **attributes):
    group = file.create_group(f"MEASUREMENTS/{name}")
    group["DATA"] = data
    _label(group, TYPE=kind, Label=name, ImageHeight=14.0, ImageWidth=33.0, **attributes)
    _label(group.create_group("Channel"), DataSignal=signal)
    return group


def ptir_5(folder):
    with h5py.File(folder / "a.ptir", "w") as file:
        ptir_measurement(file, "a", "RamanHyperspectra", CUBE + 1, "ramanIntensity")
        ptir_measurement(file, "b", "OPTIRHyperspectra", CUBE + 2, DC)
        ptir_measurement(file, "c", "OPTIRHyperspectra", CUBE, XStart=1000.0, XIncrement=8.0)
    return folder / "a.ptir"


def ome_zarr(folder, version="0.5", axes="cyx"):
    stored = np.einsum(f"cyx->{axes.replace('t', '')}", CUBE)[(None,) * axes.count("t")]
    scale, shift = {"y": 2000, "x": 3000}, {"y": 10_000, "x": -20_000}
    transforms = [
        {"type": "scale", "scale": [scale.get(axis, 1) for axis in axes]},
        {"type": "translation", "translation": [shift.get(axis, 0) for axis in axes]},
    ]
    pyramid = {
        "axes": [{"name": axis} | ({"unit": "nanometer"} if axis in "yx" else {}) for axis in axes],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    metadata = {"multiscales": [pyramid], "omero": {"channels": [{"label": str(band)} for band in BANDS]}}
    group = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=3 if version == "0.5" else 2)
    group.attrs.update({"ome": metadata} if version == "0.5" else metadata)
    group.create_array("0", shape=stored.shape, dtype="f4")[:] = stored
    return folder / "a.zarr"


def ome_zarr_04(folder):
    return ome_zarr(folder, "0.4")


DETAILS = {"wavenumbers": np.array(BANDS), "pixel_size_um": np.array([2.0, 3.0])}


def matlab_5(folder, compressed=False):
    scipy.io.savemat(folder / "a.mat", {"cube": BY_PIXEL, **DETAILS}, do_compression=compressed)
    return folder / "a.mat"


def matlab_7(folder):
    return matlab_5(folder, compressed=True)


def matlab_73(folder):
    with h5py.File(folder / "a.mat", "w", userblock_size=512) as file:
        for name, values in {"cube": BY_PIXEL, **DETAILS}.items():
            file[name] = np.atleast_2d(values).T
        file["signal"] = np.array([[ord(letter)] for letter in "absorbance"], "u2")
        file["signal"].attrs["MATLAB_class"] = np.bytes_("char")
    with (folder / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return folder / "a.mat"


def hdf5(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        cube = file.create_dataset("scan/cube", data=BY_PIXEL, chunks=(4, 4, 2), compression="gzip")
        cube.attrs.update(DETAILS | {"signal": "absorbance"})
    return folder / "a.h5"


def npy(folder):
    np.save(folder / "a.npy", BY_PIXEL)
    return folder / "a.npy"


def npz(folder):
    np.savez_compressed(folder / "a.npz", cube=BY_PIXEL, **DETAILS)
    return folder / "a.npz"


def perkinelmer(folder, first=1000.0, step=8.0):
    def text(words):
        return struct.pack("<H", len(words)) + words

    def block(kind, content):
        return struct.pack("<HI", kind, len(content)) + content

    numbers = struct.pack("<10d3i", 3, 2, step, first, first + 3 * step, 0, 0, 70, 90, first, 12, 8, 4)
    geometry = text(b"Image") + numbers + b"".join(map(text, [b"Y", b"X", b"cm-1", b"%T"]))
    spectra = b"".join(block(5105, spectrum.tobytes()) for spectrum in BY_PIXEL[::-1].reshape(-1, 4))
    (folder / "a.fsm").write_bytes(
        b"PEPE".ljust(44) + block(5100, geometry) + block(5104, bytes(9)) + spectra
    )
    return folder / "a.fsm"


def omnic(folder, unit_code=15):
    pytest.importorskip("ftir_map", reason="install the vendor extra")
    rows, cols = np.indices(CUBE.shape[1:]).reshape(2, -1)
    header = struct.pack("<4I2f", 0, 4, 1, unit_code, 1024, 1000).ljust(140, b"\0")
    points = np.column_stack([100 + 3 * cols, -50 + 2 * rows]).astype("<f4")
    spectra = b"".join(bytes(100) + spectrum.tobytes() for spectrum in BY_PIXEL[::-1].reshape(-1, 4))
    blocks = {2: header, 6: struct.pack("<3H", len(points), 2, 0) + points.tobytes()}
    blocks[0x12D] = header + bytes(56) + spectra
    directory, offset = b"", 512
    for key, content in blocks.items():
        directory += struct.pack("<HQIII", key, offset, len(content), 1, 0)
        offset += len(content)
    start = b"Spectral Exte File".ljust(0x126, b"\0") + struct.pack("<H8x", len(blocks)) + directory
    (folder / "a.map").write_bytes(start.ljust(512, b"\0") + b"".join(blocks.values()))
    return folder / "a.map"


def geojson(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def feature(class_name, coordinates, kind="Polygon", **properties):
    properties = {"objectType": "annotation", **properties}
    if class_name:
        properties["classification"] = {"name": class_name}
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": properties,
    }


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


# Each writer, with the bands and pixel size that its file states.
WRITERS = {
    ome_tiff: (BANDS, (2, 3)),
    imagej_tiff: (BANDS, (2, 3)),
    lzw_tiff: (None, None),
    band_folder: (BANDS, None),
    envi: (BANDS, None),
    agilent_mosaic: (EVEN_BANDS, (176, 176)),
    ptir_4: (BANDS, (2, 3)),
    ptir_5: (EVEN_BANDS, (2, 3)),
    ome_zarr: (BANDS, (2, 3)),
    ome_zarr_04: (BANDS, (2, 3)),
    matlab_5: (BANDS, (2, 3)),
    matlab_7: (BANDS, (2, 3)),
    matlab_73: (BANDS, (2, 3)),
    hdf5: (BANDS, (2, 3)),
    npy: (None, None),
    npz: (BANDS, (2, 3)),
    perkinelmer: (EVEN_BANDS, (2, 3)),
    omnic: (EVEN_BANDS, (2, 3)),
}
every_format = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
