"""The plots of an evaluation, and of a survey's design."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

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


def plot_protocols(file: IO[bytes], rows: Sequence[Mapping[str, Any]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    for k, size in enumerate(sorted({row["pixel_um"] for row in rows}, reverse=True)):
        own = [row for row in rows if row["pixel_um"] == size]
        costs, scores = ([row[name] for row in own] for name in ("cost", "f1"))
        axes.plot(costs, scores, ".-", color=_LINES[k % len(_LINES)], label=f"{size:g} µm pixels")
    for row in rows:
        axes.annotate(
            row["band_count"], (row["cost"], row["f1"]), (0, 5), textcoords="offset points", fontsize=8
        )
        if row["recommended"]:
            axes.plot(row["cost"], row["f1"], "ko", markersize=12, fillstyle="none", label="recommended")
    axes.set(
        xscale="log", xlabel="Cost, in % of a full scan. Numbers count the bands.", ylabel="Estimated F1 (%)"
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(file, format="png", dpi=90)
