"""What a file states about its geometry, values and identity is what is read."""

import json
import shutil
from dataclasses import replace

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from format_writers import BANDS, BY_PIXEL, CUBE, envi, ome_zarr, real_samples
from hypothesis import given
from hypothesis import strategies as st
from npe2 import PluginManifest
from PIL import Image, ImageOps
from support import SAMPLE

import napari_finegrain as fg
from napari_finegrain.core.bands import parse_band
from napari_finegrain.core.errors import MissingDetailError
from napari_finegrain.core.orientation import ORIENTATIONS
from napari_finegrain.io.images import find_stacks
from napari_finegrain.io.images.metadata import oriented
from napari_finegrain.scan.regrid import band_indices, described
from napari_finegrain.scan.stage import stage_of

COUNTS = (CUBE * 1000).astype("i2")
NAMES = [str(band) for band in BANDS]


def values(path, **details):
    stack = fg.read_stack(path, **details)
    return stack.read(range(stack.shape[0]))


def plain_tiff(path, data, *tags, **options):
    tifffile.imwrite(
        path, data, photometric="minisblack", extratags=[(*tag, False) for tag in tags], **options
    )
    return path


@pytest.mark.parametrize("tag", range(1, 9))
def test_tiff_orientation_is_pillows(tag, tmp_path):
    picture = Image.fromarray(CUBE[0])
    picture.getexif()[274] = tag
    path = plain_tiff(tmp_path / "a.tif", CUBE, (274, "H", 1, tag), resolution=(1e4, 5e3), resolutionunit=3)
    np.testing.assert_array_equal(values(path)[0], ImageOps.exif_transpose(picture))
    assert fg.read_stack(path).pixel_size_um == ((1, 2) if tag > 4 else (2, 1))


@given(st.sampled_from(list(ORIENTATIONS)), st.slices(8), st.slices(8))
def test_any_window_of_an_oriented_stack_is_that_of_the_whole(name, rows, cols):
    lazy = oriented(fg.Stack(CUBE), name).data
    np.testing.assert_array_equal(lazy[:, rows, cols], ORIENTATIONS[name].applied(CUBE)[:, rows, cols])


@pytest.mark.parametrize("order", ["xyc", "cxy", "ycx", "tzyxc"])
@pytest.mark.parametrize("attribute", ["axistags", "DIMENSION_LABELS", "axes"])
def test_named_axes_in_hdf5(order, attribute, tmp_path):
    stated = {"axistags": json.dumps({"axes": [{"key": key} for key in order]}), "axes": order}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = np.einsum(f"cyx->{order[-3:]}", CUBE)[(None,) * (len(order) - 3)]
        file["data"].attrs[attribute] = stated.get(attribute, list(order))
        file["data"].attrs["element_size_um"] = [1, 2, 3]
    np.testing.assert_array_equal(values(tmp_path / "a.h5"), CUBE)
    assert fg.read_stack(tmp_path / "a.h5").pixel_size_um == (2, 3)


@pytest.mark.parametrize(("axes", "what"), [("TYX", "4 time points"), ("ZYX", "4 focal planes")])
def test_time_and_focus_are_bands_only_if_the_user_says_so(axes, what, tmp_path):
    path = plain_tiff(tmp_path / "a.ome.tif", CUBE, metadata={"axes": axes})
    with pytest.raises(MissingDetailError, match=what):
        fg.read_stack(path)
    np.testing.assert_array_equal(values(path, bands=BANDS), CUBE)


def test_imagej_has_a_unit_for_each_axis(tmp_path):
    units = {"unit": "um", "yunit": "mm"}
    tifffile.imwrite(tmp_path / "a.tif", CUBE, imagej=True, resolution=(0.5, 250), metadata=units)
    assert fg.read_stack(tmp_path / "a.tif").pixel_size_um == (4, 2)


def test_envi_rotation_turns_the_stage_and_is_kept(tmp_path):
    stack = fg.read_stack(envi(tmp_path, map_info="{Arbitrary, 1, 1, 100, 200, 2, 2, units=um, rotation=90}"))
    fg.write_stack(tmp_path / "a.ome.tif", stack)
    for each in (stack, fg.read_stack(tmp_path / "a.ome.tif")):
        np.testing.assert_allclose(
            stage_of(each).to_stage(np.array([[0, 10], [10, 0]])), [[210, 100], [200, 110]]
        )


def test_ngff_translation_marks_a_pixels_centre_in_version_0_6_too(tmp_path):
    path = ome_zarr(tmp_path)
    before, group = fg.read_stack(path), zarr.open_group(path)
    metadata = group.attrs["ome"]
    pyramid = metadata["multiscales"][0]
    pyramid["coordinateSystems"] = [{"name": "physical", "axes": pyramid.pop("axes")}]
    level = pyramid["datasets"][0]
    steps = {"type": "sequence", "transformations": level["coordinateTransformations"]}
    level["coordinateTransformations"] = [steps | {"input": {"path": "0"}, "output": {"name": "physical"}}]
    group.attrs["ome"] = metadata | {"version": "0.6"}
    for stack in (before, fg.read_stack(path)):
        assert (stack.pixel_size_um, stage_of(stack).shift.tolist()) == ((2, 3), [9, -21.5])


def scaled_files(folder):
    yield envi(folder, COUNTS - 500, data_type=2, data_gain_values="{0.001}", data_offset_values="{0.5}")
    yield envi(folder, COUNTS, data_type=2, reflectance_scale_factor=1000)
    line = {"axes": "CYX", "cf": 0, "c0": -1.0, "c1": 0.001}
    tifffile.imwrite(folder / "fiji.tif", COUNTS.astype("u2") + 1000, imagej=True, metadata=line)
    yield folder / "fiji.tif"
    items = "".join(f'<Item name="SCALE" sample="{k}" role="scale">0.001</Item>' for k in range(4))
    yield plain_tiff(folder / "gdal.tif", COUNTS, (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>"))
    with h5py.File(folder / "a.h5", "w") as file:
        file["cube"] = COUNTS.transpose(1, 2, 0) - 500
        file["cube"].attrs.update(scale_factor=0.001, add_offset=0.5)
    yield folder / "a.h5"


def test_stated_gains_and_offsets_apply_once_and_survive_saving(tmp_path):
    for path in scaled_files(tmp_path):
        fg.write_stack(tmp_path / "saved.ome.tif", fg.read_stack(path).crop(0, 0, 8, 12))
        for each in (path, tmp_path / "saved.ome.tif"):
            np.testing.assert_allclose(values(each), CUBE, atol=0.0011, err_msg=path.name)


def test_a_calibrated_survey_gives_the_same_maps(model, core, analysis):
    stored = replace(core.li, data=core.li.data * 1024, calibration=((1 / 1024, 0),) * 4)
    np.testing.assert_array_equal(fg.analyze(model, stored).eu, analysis.eu)


def test_no_data_values_and_bad_bands(tmp_path):
    holed = np.where(CUBE < 0.2, np.float32(-3.4e38), CUBE)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"] = holed.transpose(1, 2, 0)
        file["cube"].attrs["_FillValue"] = np.float32(-3.4e38)
    for path in (tmp_path / "a.h5", plain_tiff(tmp_path / "a.tif", holed, (42113, "s", 0, "-3.4e+38"))):
        np.testing.assert_array_equal(np.isnan(values(path)), CUBE < 0.2)
    stack = fg.read_stack(envi(tmp_path, bbl="{1, 0, 1, 1}"), pixel_um=1)
    assert np.isnan(stack.read([0, 1])).all(axis=(1, 2)).tolist() == [False, True]
    with pytest.raises(fg.FinegrainError, match=r"1080 \(marked bad\)"):
        band_indices(stack, [1080.0])


@pytest.mark.parametrize(
    ("title", "scale"), [("% Transmittance", 1), ("Transmittance", 9000), ("Absorbance", 100)]
)
def test_numbers_that_contradict_the_signal_are_asked_about(title, scale, tmp_path):
    path = envi(tmp_path, CUBE * scale, z_plot_titles=f"{{Wavenumber, {title}}}")
    with pytest.raises(MissingDetailError, match="values are around"):
        described(fg.read_stack(path, pixel_um=1))
    assert described(fg.read_stack(path, pixel_um=1, signal="other"))[0] == BANDS


def test_the_signal_comes_from_a_field_for_it(tmp_path):
    assert fg.read_stack(envi(tmp_path, description="{made from transmittance}")).signal == "other"
    assert (
        fg.read_stack(envi(tmp_path, CUBE * 100, data_units="Transmittance")).signal
        == "percent transmittance"
    )


@pytest.mark.parametrize("name", ["1080 (cm-1)", "1080.0 Wavenumber", "1080wn", "wn_1080", "1080 [1/cm]"])
def test_wavenumbers_with_their_units(name):
    assert parse_band(name) == 1080


def test_band_names_are_found_where_tools_put_them(tmp_path):
    with (
        tifffile.TiffWriter(tmp_path / "pages.tif") as pages,
        tifffile.TiffWriter(tmp_path / "a.qptiff") as akoya,
    ):
        for plane, name in zip(CUBE, NAMES, strict=True):
            pages.write(plane, metadata=None, extratags=[(285, "s", 0, name, False)])
            xml = f'<?xml version="1.0" encoding="utf-16"?><Root><Biomarker>{name}</Biomarker></Root>'
            akoya.write(plane, metadata=None, software="PerkinElmer-QPI", description=xml)
    for name, ends in (("named", NAMES), ("counted", ["scan.tif"] * 4)):
        labels = [f"c:{k + 1}/4 - {end}" for k, end in enumerate(ends)]
        tifffile.imwrite(
            tmp_path / f"{name}.tif", CUBE, imagej=True, metadata={"axes": "CYX", "Labels": labels}
        )
    found = [
        fg.read_stack(tmp_path / name).bands for name in ("pages.tif", "a.qptiff", "named.tif", "counted.tif")
    ]
    assert found == [BANDS, BANDS, BANDS, None]


def ome_text(body, uuid=""):
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{schema}" {uuid}>{body}</OME>'


def ome_image(file_name):
    channels = "".join(f'<Channel ID="Channel:0:{k}" Name="{name}"/>' for k, name in enumerate(NAMES))
    return (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="float" SizeX="12" SizeY="8" '
        f'SizeC="4" SizeZ="1" SizeT="1">{channels}<TiffData PlaneCount="4"><UUID FileName="{file_name}">'
        "urn:uuid:1</UUID></TiffData></Pixels></Image>"
    )


def test_a_renamed_file_gives_its_own_pixels_though_another_has_its_old_name(tmp_path):
    for name, data in (("renamed.ome.tif", CUBE), ("scan.ome.tif", 1 - CUBE)):
        plain_tiff(tmp_path / name, data, description=ome_text(ome_image("scan.ome.tif")), metadata=None)
    np.testing.assert_array_equal(values(tmp_path / "renamed.ome.tif"), CUBE)


def test_a_companion_file_describes_an_ome_tiff(tmp_path):
    own = ome_text('<BinaryOnly MetadataFile="a.companion.ome" UUID="urn:uuid:2"/>', 'UUID="urn:uuid:1"')
    path = plain_tiff(tmp_path / "renamed.ome.tif", CUBE, description=own, metadata=None)
    with pytest.raises(fg.FinegrainError, match=r"description in a\.companion\.ome"):
        fg.read_stack(path)
    (tmp_path / "a.companion.ome").write_text(ome_text(ome_image("a.ome.tif"), 'UUID="urn:uuid:2"'))
    assert fg.read_stack(path).bands == BANDS
    np.testing.assert_array_equal(values(path), CUBE)


def test_hdf5_that_is_compressed_by_a_plugin_or_open_elsewhere(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", data=BY_PIXEL, chunks=(4, 4, 2), **hdf5plugin.Zstd())
    with h5py.File(tmp_path / "a.h5", "r"):
        np.testing.assert_array_equal(values(tmp_path / "a.h5"), CUBE)


def test_lists_of_spectra_in_any_order(tmp_path):
    rows, cols = np.indices((8, 12)).reshape(2, -1)[:, np.random.default_rng(0).permutation(96)]
    x, y, spectra = 100 + 5.0 * cols, 900 - 5.0 * rows, BY_PIXEL[rows, cols]
    scipy.io.savemat(tmp_path / "a.mat", {"wavenumber": BANDS, "y": spectra, "map_x": x, "map_y": y})
    first, last = np.column_stack([x, y, spectra]), np.column_stack([spectra, x, y])
    np.savetxt(tmp_path / "a.xyz", first, delimiter="\t", header="\t".join(["", "", *NAMES]), comments="")
    header = ",".join([*NAMES, "map_x", "map_y"])
    np.savetxt(tmp_path / "a.csv", last, delimiter=",", header=header, comments="")
    typed = "\n".join([header, ",".join(["continuous"] * 6), ",,,,meta,meta"])
    np.savetxt(tmp_path / "typed.csv", last, delimiter=",", header=typed, comments="")
    european = (tmp_path / "a.csv").read_text().replace(",", ";").replace(".", ",")
    (tmp_path / "european.csv").write_text("A title\n" + european.replace("\n", "\n\n", 1))
    (tmp_path / "plan.csv").write_text("region,x_um\n")
    paths = find_stacks(tmp_path)
    assert len(paths) == 5
    for path in paths:
        stack = fg.read_stack(path)
        assert (stack.bands, stack.pixel_size_um, stack.origin_um) == (BANDS, (5, 5), (900, 100))
        np.testing.assert_array_equal(values(path), CUBE)


def test_a_matrix_of_spectra_is_no_image(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"spectra": CUBE[0], "axis": np.linspace(1000, 1800, 12)})
    with pytest.raises(fg.FinegrainError, match="list of spectra"):
        fg.read_stack(tmp_path / "a.mat")


def test_real_exports_of_thermo_and_quasar():
    thermo = fg.read_stack(real_samples() / "envi/thermo/CA small UF.hdr")
    assert (thermo.shape, thermo.pixel_size_um, thermo.signal) == ((427, 13, 16), (25, 25), "absorbance")
    quasar = fg.read_stack(real_samples() / "quasar/map_test.xyz")
    assert (quasar.shape, quasar.bands[0]) == ((9, 4, 4), 1641.69)
    assert quasar.data[0, -1, 0] == pytest.approx(0.1245)


@pytest.mark.parametrize(
    ("name", "maker"), [("a.0", "OPUS"), ("a.wdf", "Renishaw"), ("a.imzML", "imzML"), ("a.q", "Spero")]
)
def test_formats_that_are_not_read_get_advice(name, maker, tmp_path):
    shutil.copy(__file__, tmp_path / name)
    with pytest.raises(fg.FinegrainError, match=maker) as refusal:
        fg.read_stack(tmp_path / name)
    assert "Export" in str(refusal.value)


def test_what_we_write_has_no_character_references(tmp_path):
    """Bio-Formats blanks them, and then takes the file for a plain TIFF."""
    fg.write_stack(tmp_path / "a.ome.tif", fg.Stack(CUBE[:2], ("α-SMA", "CD8"), (11, 11), origin_um=(1, 2)))
    for path in (tmp_path / "a.ome.tif", *SAMPLE.parent.glob("*.ome.tif")):
        assert "&#" not in tifffile.tiffcomment(path)
        assert "µm" in tifffile.tiffcomment(path)


def test_we_claim_no_file_that_napari_opens():
    ours, napari = (
        PluginManifest.from_distribution(name).contributions.readers
        for name in ("napari-finegrain", "napari")
    )
    assert not any(reader.accepts_directories for reader in ours)
    theirs = {pattern for reader in napari for pattern in reader.filename_patterns}
    assert not theirs & {pattern for reader in ours for pattern in reader.filename_patterns}


@pytest.mark.parametrize("name", ["1.655", "1 655", "1,655.0"])
def test_a_wavenumber_with_a_thousands_separator_is_refused(name, tmp_path):
    (tmp_path / "a.csv").write_text(f"1080;{name};map_x;map_y\n0.1;0.2;0;0\n0.1;0.2;5;0\n")
    with pytest.raises(fg.FinegrainError, match="no wavenumber"):
        fg.read_stack(tmp_path / "a.csv")
