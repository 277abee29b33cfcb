"""The plots of an evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..core.arrays import Array
from ..core.classes import default_colour
from ..uncertainty.thresholds import Category
from .pictures import coloured

_AXES = {"f1": "Macro F1 (%)", "pac": "Accurate and certain (%)", "ece": "ECE (%)"}
_LINES = ("#0072B2", "#D55E00", "#009E73", "#999999", "#CC79A7", "#56B4E9", "#E69F00", "#000000")


def plot_curves(path: Path, metrics: Mapping[str, Any]) -> None:
    figure = Figure(figsize=(12, 4), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(_AXES)), _AXES.items(), strict=True):
        for k, (policy, own) in enumerate(metrics["policies"].items()):
            points = [metrics["li"], *own["curve"]]
            costs = [point.get("allowed", 1) for point in points]
            axes.plot(
                costs, [point[name] for point in points], ".-", color=_LINES[k % len(_LINES)], label=policy
            )
        uniform = metrics["uniform"].values()
        axes.plot(
            [p["cost"] for p in uniform],
            [p[name] for p in uniform],
            "ks",
            fillstyle="none",
            label="one mode everywhere",
        )
        axes.set(xscale="log", xlabel="Cost allowed, in surveys", ylabel=title)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def plot_reliability(path: Path, rows: Mapping[str, Mapping[str, Any]]) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "k:")
    for k, (name, row) in enumerate(rows.items()):
        own = row["reliability"]
        axes.plot(own["confidence"], own["accuracy"], ".-", color=default_colour(k), label=name)
    axes.set(xlabel="Confidence", ylabel="Accuracy", aspect=1)
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def plot_blind_and_oracle(
    path: Path, names: Sequence[str], blind: Sequence[Array], oracle: Sequence[Array]
) -> None:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    grid = figure.subplots(2, len(names), squeeze=False)
    for row, title, maps in zip(grid, ("Blind", "Oracle"), (blind, oracle), strict=True):
        for axes, name, categories in zip(row, names, maps, strict=False):
            axes.imshow(
                coloured(np.asarray(categories), {c.value: c.colour for c in Category}),
                interpolation="nearest",
            )
            axes.set_title(f"{title}: {name}", fontsize=9, parse_math=False)
            axes.set_axis_off()
    for category in Category:
        axes.plot([], [], "s", color=category.colour, label=f"{category.meaning} ({category.name})")
    figure.legend(loc="outside lower center", ncols=len(Category))
    figure.savefig(path, dpi=90)
