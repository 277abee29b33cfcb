"""Files from the instrument, placed on the survey."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..analysis.maps import Analysis
from ..analysis.rescanned import ScanPiece
from ..core.arrays import Array
from ..core.bands import Band, band_names, find_band
from ..core.digests import digest_of
from ..core.errors import FinegrainError
from ..core.modes import Mode, Sampling, richness
from ..core.windows import Window
from ..scan.regrid import Pair, Regridded, band_indices, described
from ..scan.stack import Stack
from ..scan.stage import Stage, stage_of
from ..scan.survey import Grid, on_grid
from .delivered import Delivered, Patch, copied
from .rounds import RequestedScan, Round, parse_identifier, with_regions
from .usable import usable_mode


class PlacedRescans:
    """The sound patches, as fusion reads them. Where they overlap, the richer and then the later wins."""

    def __init__(
        self, analysis: Analysis, delivered: Delivered, patches: Sequence[Patch] | None = None
    ) -> None:
        self._analysis = analysis
        self._delivered = delivered
        if patches is None:
            patches = [patch for patch in delivered.patches if not patch.fault]
        usable = [(patch, patch.mode) for patch in patches if patch.mode]
        self._patches = sorted(usable, key=lambda pair: richness(pair[1]))
        self.scans = dict(enumerate(dict.fromkeys(mode for _, mode in self._patches), start=1))
        self.windows = [footprint(delivered, patch, analysis.survey.grid) for patch, _ in self._patches]
        self._boxes = np.array(self.windows, int).reshape(-1, 4)

    @property
    def digest(self) -> str:
        placed = [
            (patch.digest, mode, self._delivered.corner_um(patch).tolist(), patch.response)
            for patch, mode in self._patches
        ]
        return digest_of(json.dumps(placed, default=asdict))

    @cached_property
    def modes(self) -> Array:
        modes = np.zeros(self._analysis.shape, np.uint8)
        keys = {mode: min(key, 255) for key, mode in self.scans.items()}
        for (patch, mode), window in zip(self._patches, self.windows, strict=True):
            view = self._view(patch, self._analysis.survey.missing_bands(mode)[:1], 1, "average")
            if not min(window.shape):
                continue
            for strip in window.strips(2**14):
                is_scanned = ~np.isnan(view.read(strip)[0])
                modes[strip.slices()][is_scanned] = keys[mode]
        return modes

    def pieces(self, window: Window, mode: Mode | None) -> Iterator[ScanPiece]:
        top, left, bottom, right = self._boxes.T
        overlaps = (
            (top < window.bottom) & (left < window.right) & (bottom > window.top) & (right > window.left)
        )
        for index in np.flatnonzero(overlaps):
            patch, patch_mode = self._patches[index]
            shared = self.windows[index].overlap(window)
            if mode in (None, patch_mode) and min(shared.shape):
                bands = self._analysis.survey.missing_bands(patch_mode)
                view = self._view(patch, bands, patch_mode.scale, self._analysis.model.card.sampling)
                values = patch.response.undone(view.read(shared, patch_mode.scale), bands)
                yield ScanPiece(patch_mode, shared, values)

    def _view(self, patch: Patch, bands: Sequence[Band], scale: int, sampling: Sampling) -> Regridded:
        view = on_grid(patch.stack, bands, self._analysis.survey.grid, scale, sampling)
        # The offset is in whole pixels of the file, since resampling by a fraction would smooth its noise.
        _, pixel_um = described(patch.stack)
        down, across = -np.round(self._delivered.corner_um(patch) / pixel_um)
        return replace(view, offset=(float(down), float(across)))


def footprint(delivered: Delivered, patch: Patch, grid: Grid) -> Window:
    corner = delivered.corner_um(patch)
    top, left = np.floor(corner / grid.pixel_um + 1e-6).astype(int).tolist()
    bottom, right = np.ceil((corner + patch.extent_um) / grid.pixel_um - 1e-6).astype(int).tolist()
    return Window(top, left, bottom, right).overlap(Window.whole(grid.shape))


def place(stack: Stack, analysis: Analysis, rounds: Sequence[Round]) -> Patch:
    """Place a file on the survey, by the region identifier in its name or else by its stage origin."""
    model = analysis.model
    survey = analysis.survey
    file_bands, file_pixel_um = described(stack)
    extent = np.multiply(stack.shape[1:], file_pixel_um)
    survey_pixel_um = np.array(survey.grid.pixel_um)
    round_, index = _named_region(stack, rounds)
    stage = round_.stage(survey.stack) if round_ else stage_of(survey.stack)
    axes = _file_axes(stack, stage, round_)
    boxes = round_.boxes_um if round_ else np.zeros((0, 4))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    sizes = boxes[:, 2:] - boxes[:, :2]
    is_same_size = (np.abs(sizes - extent) <= survey_pixel_um * 0.51 + 0.02 * sizes).all(axis=1)
    if index is not None and is_same_size[index]:
        centre = centres[index]
    elif stack.origin_um is not None:
        centre = stage.to_image(stage_of(stack, axes).to_stage(extent / 2))
        if index is None:
            offsets = np.abs(centres - centre)
            matching = np.flatnonzero(is_same_size & (offsets < survey_pixel_um).all(axis=1))
            if len(matching):
                index = int(matching[offsets[matching].sum(axis=1).argmin()])
    elif index is not None and _is_cut_by_edge(boxes[index], extent, survey.grid):
        centre = boxes[index, :2] + extent / 2
    else:
        cause = "has no region identifier in its name"
        if index is not None:
            cause = (
                f"is {extent[1]:.0f} x {extent[0]:.0f} µm, "
                f"but its region is {sizes[index, 1]:.0f} x {sizes[index, 0]:.0f} µm"
            )
        raise FinegrainError(
            f"{stack.name} {cause}, and it states no stage position, so it cannot be placed. "
            "Each file must be named after its region in plan.csv, and be of that size."
        )
    survey_extent = survey_pixel_um * survey.grid.shape
    if (np.abs(centre - survey_extent / 2) >= (survey_extent + extent) / 2).any():
        raise FinegrainError(
            f"{stack.name} lies outside the survey. Check that it is of this core and, if the slide was "
            "remounted, give the landmarks first."
        )
    requested = round_.scans[round_.regions.modes[index]] if round_ and index is not None else None
    mode = usable_mode(analysis, file_bands, file_pixel_um, requested)
    if not mode:
        _check_is_as_requested(stack, analysis, requested)
    wanted = [*dict.fromkeys(model.li.bands + model.hi.bands)]
    if requested:
        # These may be an earlier model's bands, which a later model may need again.
        wanted += [band for band in requested.bands if find_band(band, wanted) is None]
    bands = tuple(band for band in wanted if find_band(band, file_bands) is not None)
    to_survey = np.linalg.inv(stage.linear) @ stage_of(stack, axes).linear
    values = _upright(copied(stack, band_indices(stack, bands)), to_survey, file_pixel_um)
    top, left = (centre - np.multiply(values.shape[1:], file_pixel_um) / 2).round(6).tolist()
    digest = hashlib.sha256(f"{bands}{file_pixel_um}{top}{left}".encode())
    digest.update(values.data)
    region = round_.identifiers()[index] if round_ and index is not None else ""
    kept = Stack(values, bands, file_pixel_um, name=stack.name)
    round_number = round_.number if round_ else 0
    return Patch(stack.name, digest.hexdigest()[:16], kept, round_number, region, mode, (top, left))


def _named_region(stack: Stack, rounds: Sequence[Round]) -> tuple[Round | None, int | None]:
    """Return the round and the index of the region that the file is named after.

    A file with no identifier in its name gets the last round, and no index.
    """
    rounds = with_regions(rounds)
    identifier = parse_identifier(stack.name)
    if identifier is None:
        last_round = rounds[-1] if rounds else None
        return last_round, None
    tag, number, index = identifier
    named_round = next((round_ for round_ in rounds if round_.has_region(tag, number, index)), None)
    if named_round is None:
        raise FinegrainError(
            f"{stack.name} is named after no region of this review, "
            "so it is for another core or another plan. "
            "Add it to the review whose plan.csv has that region."
        )
    return named_round, index


def _is_cut_by_edge(box: Array, extent: Array, grid: Grid) -> bool:
    inside = np.minimum(box[2:], np.multiply(grid.shape, grid.pixel_um)) - box[:2]
    return bool((np.abs(inside - extent) <= grid.pixel_um).all())


def _file_axes(stack: Stack, stage: Stage, round_: Round | None) -> tuple[int, int]:
    """Return the sign of the stage's axes along the file's rows and columns.

    Landmarks that show a mirror are taken to correct these signs, since the slide itself has not been turned
    over.
    """
    if round_ and round_.directions:
        down, across = round_.directions
    else:
        down = -1 if stack.stage_y_up else 1
        across = 1
    if round_ and round_.landmarks and stage.mirrored != (down * across < 0):
        flips = [(-down, across), (down, -across)]
        return max(flips, key=lambda signs: float(np.diag(stage.linear) @ signs))
    return down, across


def _upright(values: Array, to_survey: Array, pixel_um: Pair) -> Array:
    """Undo the turn of a remounted slide."""
    shape = np.array(values.shape[1:])
    in_pixels = to_survey * np.divide.outer(pixel_um, pixel_um).T
    if np.linalg.det(to_survey) < 0 or (np.abs(in_pixels - np.eye(2)) @ shape).max() < 1:
        return values
    turned_shape = np.ceil(np.abs(in_pixels) @ shape - 1e-6).astype(int)
    to_file = np.linalg.inv(in_pixels)
    offset = (shape - 1) / 2 - to_file @ (turned_shape - 1) / 2
    return np.stack(
        [
            ndimage.affine_transform(
                band, to_file, offset, tuple(turned_shape), order=0, mode="grid-constant", cval=np.nan
            )
            for band in values
        ]
    )


def _check_is_as_requested(stack: Stack, analysis: Analysis, requested: RequestedScan | None) -> None:
    """Refuse a file that does not answer its round.

    One that does is kept, even under a model that has no mode for it.
    """
    hi = analysis.model.hi
    if requested is None:
        wanted = replace(hi, bands=analysis.survey.missing_bands(hi))
    else:
        wanted = replace(hi, bands=requested.bands, pixel_um=requested.pixel_um)
        if wanted.is_held_by(*described(stack)):
            return
    raise FinegrainError(
        f"{stack.name} adds nothing that the model can use. Scan {band_names(wanted.bands)} with "
        f"{wanted.pixel_um:g} µm pixels or finer."
    )
