"""Both papers' experiments, for one or more models, on a table of labelled cores."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import check_writable
from ..io.atomic_folder import atomic_folder
from ..io.cores_table import read_cores
from ..model.caveats import model_caveats
from ..model.trained import Model
from ..networks.runtime import choose_runtime, computing_on
from ..planning.settings import Budget, Settings
from ..report.card import card_facts, card_table
from ..report.plots import plot_blind_and_oracle, plot_curves, plot_reliability
from ..report.templating import write_page
from ..review.reviewer import check_settings
from ..store.folder import write_json
from ..store.names import is_review
from ..training.recipe import TrainOptions
from ..uncertainty.thresholds import Category
from .faults import graded_faults, try_faults
from .figures import figures_of, forecast_error, mean_and_spread, mean_over_costs, patient_resamples
from .labelled_cores import LabelledCore, load_labelled_cores
from .policies import Experiment, ScanResult, blind_against_oracle
from .scoring import pooled
from .variants import ENSEMBLE, Reading, read_as_ensemble, row_of, table_two

COSTS = (1.5, 2.5, 6.0, 11.0, 25.0)
PAPER_BUDGET = Budget(amount=20, unit="%")
_MEAN_UP_TO = 50.0
_SHOWN_CORES = 6


@dataclass(frozen=True, eq=False)
class _Results:
    """Of one model."""

    uniform: list[ScanResult]
    policies: dict[str, list[ScanResult]]
    singles: dict[str, float]
    blind: list[Array]
    oracle: list[Array]
    variants: dict[str, dict[str, float]]
    readings: list[Reading]
    faults: dict[str, dict[str, float]]


def evaluate(
    models: Sequence[Model],
    cores: str | Path,
    output: str | Path | None = None,
    settings: Settings = Settings(budget=PAPER_BUDGET),  # noqa: B008 (frozen)
    *,
    quick: bool = False,
    device: str = "auto",
    details: TrainOptions = TrainOptions(),  # noqa: B008 (frozen)
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run both papers' experiments on labelled cores that the models have not seen.

    Parameters
    ----------
    models : sequence of Model
        One, or several that were trained with different seeds.
    cores : path
        A cores table with `hi` and `labels` columns.
    output : path, optional
        A folder for `metrics.json`, plots and a report.
    quick : bool
        Try the settings' budget only, and no variants or faults.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.

    Returns
    -------
    dict
        What `metrics.json` holds. F1, ECE and P(a,c) are in percent, and costs are in surveys.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> cores = fg.write_cohort("cohort", [900, 901], side=24)
    >>> metrics = fg.evaluate([fg.load_model(sample.MODEL)], cores, quick=True)
    >>> metrics["hi"]["f1"] > metrics["li"]["f1"]
    True
    """
    with computing_on(device):
        return _evaluate(models, cores, output, settings, quick, device, details, progress)


def _evaluate(
    models: Sequence[Model],
    cores: str | Path,
    output: str | Path | None,
    settings: Settings,
    quick: bool,
    device: str,
    details: TrainOptions,
    progress: Progress,
) -> dict[str, Any]:
    table = read_cores(cores, need=("hi", "labels"))
    runtime = choose_runtime(device)
    if output is not None:
        check_writable(Path(output), folder=True)
        if is_review(Path(output)):
            raise FinegrainError(
                f"{output} is a review folder, with a report of its own. Choose another folder."
            )
    if len({(m.li, m.hi, tuple(c.name for c in m.classes), m.card.sampling) for m in models}) > 1:
        raise FinegrainError(
            "The models differ in their LI, HI, classes or sampling. Evaluate them one by one."
        )
    seen = frozenset(mark for model in models for mark in model.card.fingerprints)
    results = []
    for k, model in enumerate(models):
        check_settings(model, settings)
        own = part(progress, 0.95 * k / len(models), 0.95 * (k + 1) / len(models))
        labelled_cores, left_out = load_labelled_cores(
            model, table, runtime, seen, details, part(own, 0, 0.02)
        )
        if not labelled_cores:
            raise FinegrainError(
                f"Every core of {table.path.name} was used in training. Evaluate on new patients."
            )
        if not any(labelled.labels.any() and labelled.analysis.tissue.any() for labelled in labelled_cores):
            raise FinegrainError(f"No core of {table.path.name} has annotated tissue to score.")
        experiment = Experiment(labelled_cores, settings, part(own, 0.02, 0.1))
        at_budget = 1 + settings.budget.amount / 100 * experiment.hi_cost
        ladder = (
            []
            if quick
            else [
                cost
                for cost in (*COSTS, _MEAN_UP_TO)
                if cost < 1 + experiment.hi_cost and abs(cost / at_budget - 1) > 0.03
            ]
        )
        costs = sorted([at_budget, *ladder])
        results.append(_run(experiment, costs, quick, part(own, 0.1, 1)))
    progress(0.95, "Writing the report")
    notes = list(dict.fromkeys(caveat for model in models for caveat in model_caveats(model)))
    if left_out:
        notes.append(f"Left out, because training used them: {', '.join(left_out)}.")
    metrics = _metrics(results, labelled_cores, costs, costs.index(at_budget))
    metrics = _without_nan(
        {
            "budget": str(settings.budget),
            "left_out": left_out,
            "notes": notes,
            **metrics,
            "settings": settings.model_dump(mode="json"),
        }
    )
    if output is not None:
        _write(Path(output), metrics, models[0], [labelled.name for labelled in labelled_cores], results[0])
    return dict(metrics)


def _run(experiment: Experiment, costs: Sequence[float], quick: bool, progress: Progress) -> _Results:
    labelled_cores = experiment.labelled_cores
    uniform = [experiment.uniform(mode) for mode in experiment.model.modes]
    policies = {}
    end = 1.0 if quick else 0.75
    for k, name in enumerate(names := ("gain", "uar", "max-au", "random", "oracle")):
        own = part(progress, end * k / len(names), end * (k + 1) / len(names))
        policies[name] = experiment.policy(
            costs, own, oracle=name == "oracle", policy=name.replace("oracle", "uar")
        )
    policies["recommended"] = experiment.recommended(policies["gain"])
    policies["best uniform"] = [
        max(
            (each for each in uniform if each.cost <= cost * (1 + 1e-9)),
            key=lambda each: pooled(each.scores).figures()["f1"],
        )
        for cost in costs
    ]
    blind = [review.sorting.categories for review in experiment.reviews]
    counts = {c.name: sum(review.sorting.counts[c] for review in experiment.reviews) for c in Category}
    singles = {
        "blind_f1": blind_against_oracle(blind, experiment.oracles),
        "forecast_error": float(np.mean([forecast_error(each, uniform[0]) for each in policies["gain"]])),
        "false_alarms": sum(labelled.analysis.verdict.unfamiliar for labelled in labelled_cores),
        **{name: count / sum(counts.values()) for name, count in counts.items()},
    }
    results = _Results(uniform, policies, singles, blind, experiment.oracles, {}, [], {})
    if quick:
        return results
    variants, readings = table_two(experiment, part(progress, 0.75, 0.92))
    level = np.mean(
        [
            np.nanmean(np.asarray(s.analysis.survey.stack.data)[:, s.analysis.tissue])
            for s in labelled_cores
            if s.analysis.tissue.any()
        ]
    )
    faults = try_faults(labelled_cores, graded_faults(float(level)), part(progress, 0.92, 1))
    return replace(results, variants=variants, readings=readings, faults=faults)


def _metrics(
    results: Sequence[_Results], labelled_cores: Sequence[LabelledCore], costs: Sequence[float], chosen: int
) -> dict[str, Any]:
    resamples = patient_resamples([labelled.patient for labelled in labelled_cores])
    classes = [entry.name for entry in labelled_cores[0].analysis.model.classes]
    by_mode = [{outcome.mode: outcome for outcome in each.uniform} for each in results]
    uniform = {
        name: figures_of([each[name] for each in by_mode], resamples, classes)
        for name in by_mode[0]
        if all(name in each for each in by_mode)
    }
    policies = {}
    for name in results[0].policies:
        points = zip(costs, zip(*(each.policies[name] for each in results), strict=True), strict=True)
        curve = [{"allowed": cost, **figures_of(outcomes, resamples, classes)} for cost, outcomes in points]
        mean = mean_over_costs(uniform["LI"], curve, _MEAN_UP_TO) if len(curve) > 1 else None
        policies[name] = {**curve[chosen], "mean_over_costs": mean, "curve": curve}
    variants = {
        name: mean_and_spread([each.variants[name] for each in results]) for name in results[0].variants
    }
    if variants and len(results) > 1:
        variants[f"{ENSEMBLE} of {len(results)}"] = row_of(
            labelled_cores, read_as_ensemble([each.readings for each in results])
        )
    singles = mean_and_spread([each.singles for each in results])
    harmed, untold = (
        sum(row[key] for each in results for row in each.faults.values()) for key in ("harmed", "silent")
    )
    return {
        "silent_harm": untold / harmed if harmed else None,
        "false_alarms": singles["false_alarms"],
        "models": len(results),
        "cores": len(labelled_cores),
        "patients": len({labelled.patient for labelled in labelled_cores}),
        "li": uniform["LI"],
        "hi": uniform["HI"],
        "fractions": {category.name: singles[category.name] for category in Category},
        **{
            name: value
            for name, value in singles.items()
            if name.removesuffix("_sd") not in Category.__members__
        },
        "policies": policies,
        "uniform": uniform,
        "variants": variants,
        "faults": {
            name: mean_and_spread([each.faults[name] for each in results]) for name in results[0].faults
        },
    }


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nan(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write(
    folder: Path, metrics: dict[str, Any], model: Model, names: Sequence[str], first: _Results
) -> None:
    with atomic_folder(folder) as draft:
        write_json(draft / "metrics.json", metrics)
        plot_curves(draft / "curves.png", metrics)
        shown = {"LI": metrics["li"], "HI": metrics["hi"]} | {
            name: metrics["policies"][name] for name in ("gain", "uar")
        }
        plot_reliability(draft / "reliability.png", shown)
        plot_blind_and_oracle(draft / "categories.png", names[:_SHOWN_CORES], first.blind, first.oracle)
        plots = {
            path.stem: "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
            for path in draft.glob("*.png")
        }
        write_page(
            draft / "report.html",
            "evaluation.html",
            metrics=metrics,
            plots=plots,
            facts=card_facts(model),
            card=card_table(model),
        )
