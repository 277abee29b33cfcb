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

COSTS = (1.5, 2.5, 6.0, 11.0, 25.0)  # in surveys
PAPER_BUDGET = Budget(amount=20, unit="%")
_MEAN_UP_TO = 50.0  # surveys
_POLICIES = ("gain", "uar", "max-au", "random", "oracle")
_SHOWN_CORES = 6


@dataclass(frozen=True, eq=False)
class _Results:
    """These are the results of one model."""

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
    setups = set()
    for model in models:
        class_names = tuple(tissue_class.name for tissue_class in model.classes)
        setups.add((model.li, model.hi, class_names, model.card.sampling))
    if len(setups) > 1:
        raise FinegrainError(
            "The models differ in their LI, HI, classes or sampling. Evaluate them one by one."
        )
    seen = frozenset(fingerprint for model in models for fingerprint in model.card.fingerprints)
    results = []
    for done, model in enumerate(models):
        check_settings(model, settings)
        stage = part(progress, 0.95 * done / len(models), 0.95 * (done + 1) / len(models))
        labelled_cores, left_out = load_labelled_cores(
            model, table, runtime, seen, details, part(stage, 0, 0.02)
        )
        if not labelled_cores:
            raise FinegrainError(
                f"Every core of {table.path.name} was used in training. Evaluate on new patients."
            )
        if not any(core.labels.any() and core.analysis.tissue.any() for core in labelled_cores):
            raise FinegrainError(f"No core of {table.path.name} has annotated tissue to score.")
        experiment = Experiment(labelled_cores, settings, part(stage, 0.02, 0.1))
        at_budget = 1 + settings.budget.amount / 100 * experiment.hi_cost
        costs = [at_budget] if quick else _costs_to_try(at_budget, experiment.hi_cost)
        results.append(_run(experiment, costs, quick, part(stage, 0.1, 1)))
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
        _write(Path(output), metrics, models[0], [core.name for core in labelled_cores], results[0])
    return dict(metrics)


def _costs_to_try(at_budget: float, hi_cost: float) -> list[float]:
    """Return the budget's cost, with the usual costs that are under a full scan's and not near the first."""
    costs = [at_budget]
    for cost in (*COSTS, _MEAN_UP_TO):
        is_near_budget = abs(cost / at_budget - 1) <= 0.03
        if cost < 1 + hi_cost and not is_near_budget:
            costs.append(cost)
    return sorted(costs)


def _best_within(cost: float, scans: Sequence[ScanResult]) -> ScanResult:
    affordable = [scan for scan in scans if scan.cost <= cost * (1 + 1e-9)]
    return max(affordable, key=lambda scan: pooled(scan.scores).figures()["f1"])


def _typical_signal(cores: Sequence[LabelledCore]) -> float:
    means = []
    for core in cores:
        tissue = core.analysis.tissue
        if tissue.any():
            survey = np.asarray(core.analysis.survey.stack.data)
            means.append(np.nanmean(survey[:, tissue]))
    return float(np.mean(means))


def _run(experiment: Experiment, costs: Sequence[float], quick: bool, progress: Progress) -> _Results:
    labelled_cores = experiment.labelled_cores
    uniform = [experiment.uniform(mode) for mode in experiment.model.modes]
    policies = {}
    end = 1.0 if quick else 0.75
    for done, name in enumerate(_POLICIES):
        stage = part(progress, end * done / len(_POLICIES), end * (done + 1) / len(_POLICIES))
        if name == "oracle":
            policies[name] = experiment.policy(costs, stage, oracle=True, policy="uar")
        else:
            policies[name] = experiment.policy(costs, stage, policy=name)
    policies["recommended"] = experiment.recommended(policies["gain"])
    policies["best uniform"] = [_best_within(cost, uniform) for cost in costs]
    blind = [review.sorting.categories for review in experiment.reviews]
    counts = {
        category.name: sum(review.sorting.counts[category] for review in experiment.reviews)
        for category in Category
    }
    singles = {
        "blind_f1": blind_against_oracle(blind, experiment.oracles),
        "forecast_error": float(
            np.mean([forecast_error(outcome, uniform[0]) for outcome in policies["gain"]])
        ),
        "false_alarms": sum(core.analysis.verdict.unfamiliar for core in labelled_cores),
        **{name: count / sum(counts.values()) for name, count in counts.items()},
    }
    results = _Results(uniform, policies, singles, blind, experiment.oracles, {}, [], {})
    if quick:
        return results
    variants, readings = table_two(experiment, part(progress, 0.75, 0.92))
    faults = try_faults(
        labelled_cores, graded_faults(_typical_signal(labelled_cores)), part(progress, 0.92, 1)
    )
    return replace(results, variants=variants, readings=readings, faults=faults)


def _metrics(
    results: Sequence[_Results], labelled_cores: Sequence[LabelledCore], costs: Sequence[float], chosen: int
) -> dict[str, Any]:
    resamples = patient_resamples([core.patient for core in labelled_cores])
    classes = [tissue_class.name for tissue_class in labelled_cores[0].analysis.model.classes]
    by_mode = [{outcome.mode: outcome for outcome in result.uniform} for result in results]
    uniform = {}
    for name in by_mode[0]:
        if all(name in outcomes for outcomes in by_mode):
            uniform[name] = figures_of([outcomes[name] for outcomes in by_mode], resamples, classes)
    policies = {}
    for name in results[0].policies:
        curve: list[dict[str, Any]] = []
        for index, cost in enumerate(costs):
            at_cost = [result.policies[name][index] for result in results]
            curve.append({"allowed": cost, **figures_of(at_cost, resamples, classes)})
        mean = mean_over_costs(uniform["LI"], curve, _MEAN_UP_TO) if len(curve) > 1 else None
        policies[name] = {**curve[chosen], "mean_over_costs": mean, "curve": curve}
    variants = {
        name: mean_and_spread([result.variants[name] for result in results]) for name in results[0].variants
    }
    if variants and len(results) > 1:
        ensemble = read_as_ensemble([result.readings for result in results])
        variants[f"{ENSEMBLE} of {len(results)}"] = row_of(labelled_cores, ensemble)
    singles = mean_and_spread([result.singles for result in results])
    fault_rows = [row for result in results for row in result.faults.values()]
    harmed = sum(row["harmed"] for row in fault_rows)
    silently_harmed = sum(row["silent"] for row in fault_rows)
    return {
        "silent_harm": silently_harmed / harmed if harmed else None,
        "false_alarms": singles["false_alarms"],
        "models": len(results),
        "cores": len(labelled_cores),
        "patients": len({core.patient for core in labelled_cores}),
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
            name: mean_and_spread([result.faults[name] for result in results]) for name in results[0].faults
        },
    }


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nan(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write(
    folder: Path, metrics: dict[str, Any], model: Model, names: Sequence[str], first: _Results
) -> None:
    with atomic_folder(folder) as draft:
        write_json(draft / "metrics.json", metrics)
        plot_curves(draft / "curves.png", metrics)
        policies = metrics["policies"]
        shown = {"LI": metrics["li"], "HI": metrics["hi"], "gain": policies["gain"], "uar": policies["uar"]}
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
