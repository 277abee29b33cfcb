"""Quality against cost: the figures in docs/results.md about segmentation, policies and the forecast."""

from collections.abc import Sequence

import numpy as np
from cohorts import CAVEATS, Cohorts

import napari_finegrain as fg
from napari_finegrain.evaluation.figures import forecast_error
from napari_finegrain.evaluation.policies import Experiment, ScanResult
from napari_finegrain.evaluation.scoring import pooled
from napari_finegrain.evaluation.variants import table_two

COSTS = (1.5, 2.5, 4, 5, 6, 11, 13.5)
BUDGETS = np.linspace(0.2, 5, 25)  # percent
COHORTS = ("default", "sparse-sampling", "sparse-labels")


def figure(outcome: ScanResult, name: str = "f1") -> float:
    return pooled(outcome.scores).figures()[name]


def best_uniform(uniform: Sequence[ScanResult], cost: float) -> float:
    return max(figure(each) for each in uniform if each.cost <= cost + 1e-9)


def papers_policies(experiment: Experiment) -> None:
    model = experiment.model
    survey, pixel = experiment.uniform(model.li), model.li.pixel_um
    print(
        f"\n| 20% budget, {pixel:g} µm tiles | Cost | F1 | ECE | P(a,c) | F1, Oh's protocol |\n|" + "---|" * 6
    )
    rows = {"LI": survey, "HI": experiment.uniform(model.hi)}
    for name in ("random", "max-au", "uar"):
        rows[name] = experiment.policy([51], policy=name, tile_um=pixel)[0]
    rows["gain, HI only"] = experiment.policy([51], modes=["HI"], tile_um=pixel)[0]
    for name, own in rows.items():
        cells = [own.cost, *(figure(own, each) for each in ("f1", "ece", "pac"))]
        cells.append(pooled(own.full_context).figures()["f1"])
        print(f"| {name} | " + " | ".join(f"{cell:.1f}" for cell in cells) + " |")


def report(cohorts: Cohorts, cohort: str) -> None:
    experiment = Experiment(cohorts.subjects(cohort), fg.Settings())
    model, counts = experiment.model, [review.sorting.counts for review in experiment.reviews]
    total = sum(sum(each.values()) for each in counts)
    shares = (f"{c.name} {sum(each[c] for each in counts) / total:.1%}" for c in counts[0])
    print(f"\n## {cohort}\n\n{', '.join(shares)}")
    uniform = [experiment.uniform(mode) for mode in model.offers]
    ladder = (f"{own.mode} {own.cost:.2f}, {figure(own):.1f}" for own in uniform[: len(model.modes)])
    print(f"One mode everywhere (cost, F1): {'; '.join(ladder)}")
    papers_policies(experiment)
    shipped = table_two(experiment)[0]["the default"]
    print(f"\nIts row of Oh's Table 2: {', '.join(f'{name} {value:.1f}' for name, value in shipped.items())}")
    tiles = 3 * model.li.pixel_um
    plans = {
        "default": experiment.policy(COSTS, share=False),
        "default, two rounds": experiment.policy(COSTS, share=False, rounds=2),
        "shared budget": experiment.policy(COSTS),
        f"{tiles:g} µm tiles, shared": experiment.policy(COSTS, tile_um=tiles),
        f"{tiles:g} µm tiles, shared, two rounds": experiment.policy(COSTS, tile_um=tiles, rounds=2),
    }
    header = " | ".join(f"{cost:g}" for cost in COSTS)
    print(f"\n| F1 at cost | {header} | Most regions | Worst forecast error |\n|" + "---|" * (len(COSTS) + 3))
    for name, outcomes in plans.items():
        scores = " | ".join(f"{figure(each):.1f}" for each in outcomes)
        regions = max(max(each.regions) for each in outcomes)
        error = max(forecast_error(each, uniform[0]) for each in outcomes)
        print(f"| {name} | {scores} | {regions} | {error:.1f} |", flush=True)
    print(
        "| best uniform scan | "
        + " | ".join(f"{best_uniform(uniform, cost):.1f}" for cost in COSTS)
        + " | 1 | |"
    )
    costs = 1 + BUDGETS / 100 * experiment.hi_cost
    for name, share in (("for each core", False), ("shared", True)):
        outcomes = experiment.policy(costs, share=share)
        leads = [figure(own) - best_uniform(uniform, cost) for own, cost in zip(outcomes, costs, strict=True)]
        print(
            f"\nAt budgets of {BUDGETS[0]:g}% to {BUDGETS[-1]:g}%, {name}, the default leads the best of "
            f"{len(uniform)} uniform scans by {min(leads):.2f} to {max(leads):.2f}."
        )


def main() -> None:
    def more(parser):
        parser.add_argument(
            "cohorts", nargs="*", default=COHORTS, help=f"any of {', '.join(COHORTS)}, simulated"
        )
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
