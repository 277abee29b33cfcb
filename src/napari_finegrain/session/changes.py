"""What moving a control has changed: where, how much, and at what cost."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..planning.settings import Settings, thresholds_for
from ..report.summary import Summary
from ..report.textures import Key, LabelMap
from .preview import LiveMaps

if TYPE_CHECKING:
    from .snapshot import ReviewSnapshot

_PLAN = 1
_DOUBT = 2
_DIAGNOSIS = 3
CHANGED = {
    _PLAN: Key("Plan changed", "#FFFFFF48"),
    _DOUBT: Key("Doubt changed", "#FFFF0080"),
    _DIAGNOSIS: Key("Diagnosis changed", "#FF2000B0"),
}
_THRESHOLDS = {"tau_eu": "τ_EU", "tau_au": "τ_AU", "tau_drue": "τ_DRUE"}
_COUNTED_SIDE = 400  # LI pixels; a slide's shares are of a sample


@dataclass(frozen=True, eq=False)
class Change:
    """What one control has changed since the snapshot `before`."""

    control: str
    before: ReviewSnapshot
    before_maps: LiveMaps

    def lit(self, now: LiveMaps, settings: Settings) -> LabelMap:
        """Return the map that lights up what has changed."""
        if self.control in settings.idle_thresholds:
            scores = self._scores
            limit = self._value(settings)
            legend = {_DOUBT: CHANGED[_DOUBT]._replace(name=f"Above {_THRESHOLDS[self.control]}")}
            return LabelMap(lambda rows, cols: (scores[rows, cols] >= limit) * np.uint8(_DOUBT), legend)
        scale = max(self.before_maps.diagnosis.scale, now.diagnosis.scale)

        def source(rows: slice, cols: slice) -> Array:
            plan, doubt, diagnosis = self._differences(now, scale, rows, cols)
            return np.asarray(np.select([diagnosis, doubt, plan], [_DIAGNOSIS, _DOUBT, _PLAN]), np.uint8)

        return LabelMap(source, CHANGED, scale)

    def sentence(self, now: LiveMaps, snapshot: ReviewSnapshot, settings: Settings) -> str:
        analysis = self.before.ranges.analysis
        step = math.ceil(max(analysis.shape) / _COUNTED_SIDE)
        tissue_pixels = max(1, int(analysis.tissue[::step, ::step].sum()))
        if self.control in settings.idle_thresholds:
            share = int((self._scores[::step, ::step] >= self._value(settings)).sum()) / tissue_pixels
            return (
                f"{_percent(share)} of the tissue is above {_THRESHOLDS[self.control]} (lit while it moves). "
                f"That has no other effect while unfamiliar tissue is judged by "
                f"{settings.ue_rule.upper()} alone."
            )
        scale = max(self.before_maps.diagnosis.scale, now.diagnosis.scale)
        middles = slice(scale // 2, None, step * scale)
        plan, doubt, diagnosis = (
            int(differs.sum()) / tissue_pixels for differs in self._differences(now, scale, middles, middles)
        )
        shares = {"the doubt": doubt, "the plan": plan, "the diagnosis": diagnosis}
        changed = [f"{name} on {_percent(share)}" for name, share in shares.items() if share]
        moved = self._words(settings)
        if not now.is_exact:
            if not changed:
                return f"{moved}…"
            return f"{moved} changes {', '.join(changed)} of the tissue (preview)."
        before = _cost(self.before.summary)
        after = _cost(snapshot.summary)
        if not changed:
            return f"{moved} has no effect on this core. The plan costs {after}."
        if after == before:
            cost = f"still costs {after}"
        else:
            cost = f"costs {after}, and was {before.removesuffix(' of a full scan')}"
        return f"{moved} changes {', '.join(changed)} of the tissue. The plan {cost}."

    @property
    def _scores(self) -> Array:
        return np.asarray(getattr(self.before.ranges.analysis, self.control.removeprefix("tau_")))

    def _value(self, settings: Settings) -> float:
        thresholds = thresholds_for(self.before.ranges.analysis, settings)
        return float(getattr(thresholds, self.control.removeprefix("tau_")))

    def _words(self, settings: Settings) -> str:
        start = self.before.review.case.settings
        if self.control in _THRESHOLDS:
            return f"{_THRESHOLDS[self.control]} {self._value(start):.3g} → {self._value(settings):.3g}"
        if self.control == "budget":
            return f"Budget {start.budget} → {settings.budget}"
        return "That setting"

    def _differences(self, now: LiveMaps, scale: int, rows: slice, cols: slice) -> tuple[Array, Array, Array]:
        shape = self.before.ranges.analysis.shape
        old = self.before_maps
        tissue = old.survey.on(shape, scale)(rows, cols) > 0

        def differs(old_map: LabelMap, new_map: LabelMap) -> Array:
            old_values = old_map.on(shape, scale)(rows, cols)
            new_values = new_map.on(shape, scale)(rows, cols)
            return np.asarray(tissue & (old_values != new_values))

        plan = differs(old.plan, now.plan)
        doubt = differs(old.doubt, now.doubt)
        diagnosis = differs(old.diagnosis, now.diagnosis)
        if not (now.is_exact and old.is_exact):
            # A preview of the diagnosis is rough, and differs a little even where nothing will change.
            diagnosis = diagnosis & plan
        return plan, doubt, diagnosis


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def _cost(summary: Summary) -> str:
    minutes = summary.minutes
    return f"{summary.percent_of_hi:.2g}% of a full scan" if minutes is None else f"{minutes:.1f} minutes"
