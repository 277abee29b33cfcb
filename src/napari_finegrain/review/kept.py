"""A core's slow results, filed in its folder under a digest of all that they depend on.

A result is read only by asking for it with those same inputs, so it cannot be stale. If it is missing or
damaged, it is computed again.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from safetensors import SafetensorError

from ..analysis.categories import Categories, sort_pixels
from ..analysis.inputs import levelled_for
from ..analysis.maps import Analysis, run_analysis
from ..core.arrays import Array
from ..core.digests import code_digest, digest_of
from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..io.array_files import StoredArrays, read_arrays, write_arrays
from ..model.file import model_digest
from ..model.trained import Model
from ..networks.runtime import Runtime
from ..planning.gains import Gains
from ..rescan.fuse import Fused
from ..rescan.sources import Rescans
from ..scan.survey import Survey
from ..uncertainty.thresholds import Thresholds
from . import packing
from .drawn import Drawn

RESULTS = ".results"

type Result = Analysis | Categories | Fused | Gains | Drawn

# Results are frozen values that know nothing of files, so their names are held here.
_names: WeakKeyDictionary[Result, str] = WeakKeyDictionary()


def name_of(result: Result) -> str:
    """Return the name under which a result is filed, or nothing for one whose inputs have no digest."""
    return _names.get(result, "")


def name_analysis(analysis: Analysis, mask: Array | None) -> None:
    """Give its name to an analysis that was run under this tissue mask. None is the model's own."""
    inputs = _analysis_inputs(analysis.model, analysis.survey, analysis.runtime, mask)
    # The second digest tells apart one that a script ran with a mask of its own, or with no alarm.
    _names.setdefault(analysis, f"{inputs}-{digest_of(analysis.tissue, analysis.verdict.pieces)}")


def _analysis_inputs(model: Model, survey: Survey, runtime: Runtime, mask: Array | None) -> str:
    return f"analysis-{digest_of(code_digest(), model_digest(model), survey.digest, runtime.dtype, mask)}"


@dataclass(frozen=True)
class KeptResults:
    folder: Path | None = None  # the review's; with None, everything is computed

    def analysis(
        self, model: Model, survey: Survey, runtime: Runtime, mask: Array | None, progress: Progress
    ) -> Analysis:
        stored = self._read(f"{_analysis_inputs(model, survey, runtime, mask)}-*")
        if stored is None:
            analysis = run_analysis(model, survey, runtime, tissue=mask, progress=progress)
        else:
            analysis = packing.unpacked_analysis(stored, model, levelled_for(model, survey), runtime)
        name_analysis(analysis, mask)
        return analysis

    def sorting(self, analysis: Analysis, thresholds: Thresholds, progress: Progress) -> Categories:
        return self._derived(
            "sorting",
            [analysis],
            digest_of(thresholds),
            lambda: sort_pixels(analysis, thresholds, progress),
            lambda stored: packing.unpacked_sorting(stored, thresholds),
        )

    def fused(self, analysis: Analysis, rescans: Rescans, compute: Callable[[], Fused]) -> Fused:
        return self._derived(
            "fused",
            [analysis],
            rescans.digest,
            compute,
            lambda stored: packing.unpacked_fusion(stored, analysis, rescans),
        )

    def gains(self, sources: list[Result], inputs: str, compute: Callable[[], Gains]) -> Gains:
        return self._derived("gains", sources, inputs, compute, packing.unpacked_gains)

    def drawings(self, analysis: Analysis, inputs: str, compute: Callable[[], Drawn]) -> Drawn:
        return self._derived("drawings", [analysis], inputs, compute, packing.unpacked_drawings)

    def keep(self, results: list[Result]) -> None:
        """File these results, and remove all others. A failure costs nothing but time."""
        assert self.folder is not None
        named = {self._path(name_of(result)): result for result in results if name_of(result)}
        unwanted = set((self.folder / RESULTS).glob("*")) - set(named)
        for path in unwanted:
            with suppress(OSError):  # Windows keeps a file that a window has mapped.
                path.unlink()
        for path, result in named.items():
            if path.exists():
                continue
            stored = packing.packed(result)
            with suppress(OSError, FinegrainError, SafetensorError):
                path.parent.mkdir(exist_ok=True)
                if 2 * stored.size < shutil.disk_usage(path.parent).free:
                    write_arrays(path, stored)

    def _derived[Kind: Result](
        self,
        step: str,
        sources: list[Result],
        inputs: str,
        compute: Callable[[], Kind],
        unpack: Callable[[StoredArrays], Kind],
    ) -> Kind:
        source_names = [name_of(source) for source in sources]
        if not all(source_names):
            return compute()
        name = f"{step}-{digest_of(source_names, inputs)}"
        stored = self._read(name)
        result = compute() if stored is None else unpack(stored)
        _names[result] = name
        return result

    def _read(self, pattern: str) -> StoredArrays | None:
        if self.folder is None:
            return None
        for path in (self.folder / RESULTS).glob(self._path(pattern).name):
            with suppress(OSError, SafetensorError, KeyError, ValueError):
                return read_arrays(path)
            with suppress(OSError):  # It is damaged, and the next save writes it again.
                path.unlink()
        return None

    def _path(self, name: str) -> Path:
        assert self.folder is not None
        return self.folder / RESULTS / f"{name}.safetensors"
