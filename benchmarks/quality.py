"""Quality against cost: every figure in docs/results.md about segmentation, policies and the forecast."""

import numpy as np
from cohorts import CAVEATS, Cohorts

import napari_finegrain as fg
from napari_finegrain.evaluation.figures import forecast_error
from napari_finegrain.evaluation.policies import Experiment, ScanResult
from napari_finegrain.evaluation.scoring import pooled
from napari_finegrain.planning.sharing import demand_of, shared_budgets

COSTS = (1.5, 2.5, 5, 6, 11, 12.5)
COHORTS = ("default", "sparse-sampling", "sparse-labels", "simulated")


def figure(outcome: ScanResult, name: str = "f1") -> float:
    return pooled(outcome.scores).figures()[name]


def random_tiles(experiment: Experiment, cost: float, mode: int | None = None) -> ScanResult:
    """The tiles that `gain` picks at this cost, in its modes or in one, scattered at random over all the
    cores."""
    reviews = experiment.reviews
    if mode is not None:
        only = fg.Settings(policy="random", modes=[experiment.model.modes[mode].name])
        reviews = [fg.plan(subject.analysis, only) for subject in experiment.labelled_cores]
    planners = [review.planner for review in reviews]
    budgets = shared_budgets(
        [demand_of(planner) for planner in planners], fg.Settings(budget=experiment.budget(cost))
    )
    grids = [planner.cost_model.scan_options[0].grid for planner in planners]
    plans = (
        planner.plan(planner.cost_model.allowance(b)).modes
        for planner, b in zip(planners, budgets, strict=True)
    )
    tiles = [grid.max(plan) for grid, plan in zip(grids, plans, strict=True)]
    shuffled = np.random.default_rng(0).permutation(np.concatenate([each.ravel() for each in tiles]))
    parts = np.split(shuffled, np.cumsum([each.size for each in tiles])[:-1])
    return experiment.outcome(
        [grid.spread(own.reshape(grid.shape)) for grid, own in zip(grids, parts, strict=True)]
    )


def report(cohorts: Cohorts, cohort: str) -> None:
    experiment = Experiment(cohorts.subjects(cohort), fg.Settings())
    model, counts = experiment.model, [review.sorting.counts for review in experiment.reviews]
    shares = {
        c.name: sum(each[c] for each in counts) / sum(sum(each.values()) for each in counts)
        for c in counts[0]
    }
    print(f"\n## {cohort}\n\n" + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
    uniform = [experiment.uniform(k) for k in range(len(model.modes))]
    print(
        "One mode everywhere (cost, F1): "
        + "; ".join(f"{u.mode} {u.cost:.2f}, {figure(u):.1f}" for u in uniform)
    )
    survey, pixel = uniform[0], model.li.pixel_um
    print(
        f"\n| 20% budget, {pixel:g} µm tiles | Cost | F1 | P(a,c) | Its gain | ECE | F1, "
        "Oh's protocol |\n|---|---|---|---|---|---|---|"
    )
    paper = {
        name: experiment.policy([51], policy=name, tile_um=pixel)[0] for name in ("random", "max-au", "uar")
    }
    rows = {
        "LI": survey,
        "HI": uniform[-1],
        **paper,
        "gain, HI only": experiment.policy([51], modes=["HI"], tile_um=pixel)[0],
    }
    rows |= {
        "max-au, default tiles": experiment.policy([51], policy="max-au")[0],
        "gain, HI only, default tiles": experiment.policy([51], modes=["HI"])[0],
    }
    for name, own in rows.items():
        pac, full = figure(own, "pac"), pooled(own.full_context).figures()["f1"]
        print(
            f"| {name} | {own.cost:.1f} | {figure(own):.1f} | {pac:.1f} | "
            f"{pac - figure(survey, 'pac'):.1f} | {figure(own, 'ece'):.1f} | {full:.1f} |"
        )
    costs = sorted([*COSTS, paper["uar"].cost / 2]) if cohort == "simulated" else COSTS
    gain = experiment.policy(costs)
    all_bands = max(k for k, mode in enumerate(model.modes) if mode.scale == 1)
    curves = {
        "gain": [figure(each) for each in gain],
        "random tiles in gain's modes": [figure(random_tiles(experiment, cost)) for cost in costs],
        "random tiles, all bands at LI's pixel": [
            figure(random_tiles(experiment, cost, all_bands)) for cost in costs
        ],
        "gain, --tau-au 0": [figure(each) for each in experiment.policy(costs, tau_au=0)],
        "recommended": [figure(each) for each in experiment.recommended(gain)],
        "best uniform scan that fits": [
            max(figure(u) for u in uniform if u.cost <= cost + 1e-9) for cost in costs
        ],
        "forecast's error, in points": [forecast_error(each, survey) for each in gain],
    }
    print(
        "\n| F1 at cost | " + " | ".join(f"{cost:.3g}" for cost in costs) + " |\n|---|" + "---|" * len(costs)
    )
    for name, values in curves.items():
        print(f"| {name} | " + " | ".join(f"{value:.1f}" for value in values) + " |", flush=True)


def main() -> None:
    def more(parser):
        parser.add_argument("cohorts", nargs="*", default=COHORTS, help=f"any of {', '.join(COHORTS)}")
        parser.add_argument("--no-plot", action="store_true")

    cohorts = Cohorts(__doc__, more)
    print(CAVEATS)
    for cohort in cohorts.arguments.cohorts:
        report(cohorts, cohort)
    if not cohorts.arguments.no_plot:
        fg.evaluate([cohorts.model()], cohorts.table("default", "test"), cohorts.results / "evaluation")
        print(f"\nThe plot of quality against cost is {cohorts.results / 'evaluation' / 'curves.png'}")


if __name__ == "__main__":
    main()
