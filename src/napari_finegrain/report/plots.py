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


def _line_colour(position: int) -> str:
    return _LINES[position % len(_LINES)]


def plot_curves(path: Path, metrics: Mapping[str, Any]) -> None:
    figure = Figure(figsize=(12, 4), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(_AXES)), _AXES.items(), strict=True):
        for position, (policy, results) in enumerate(metrics["policies"].items()):
            points = [metrics["li"], *results["curve"]]
            costs = [point.get("allowed", 1) for point in points]
            scores = [point[name] for point in points]
            axes.plot(costs, scores, ".-", color=_line_colour(position), label=policy)
        uniform = metrics["uniform"].values()
        axes.plot(
            [point["cost"] for point in uniform],
            [point[name] for point in uniform],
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
    for position, (name, row) in enumerate(rows.items()):
        curve = row["reliability"]
        axes.plot(curve["confidence"], curve["accuracy"], ".-", color=default_colour(position), label=name)
    axes.set(xlabel="Confidence", ylabel="Accuracy", aspect=1)
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def plot_blind_and_oracle(
    path: Path, names: Sequence[str], blind: Sequence[Array], oracle: Sequence[Array]
) -> None:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    colours = {category.value: category.colour for category in Category}
    grid = figure.subplots(2, len(names), squeeze=False)
    for row, title, maps in zip(grid, ("Blind", "Oracle"), (blind, oracle), strict=True):
        for axes, name, categories in zip(row, names, maps, strict=False):
            axes.imshow(coloured(np.asarray(categories), colours), interpolation="nearest")
            axes.set_title(f"{title}: {name}", fontsize=9, parse_math=False)
            axes.set_axis_off()
    for category in Category:
        axes.plot([], [], "s", color=category.colour, label=f"{category.meaning} ({category.name})")
    figure.legend(loc="outside lower center", ncols=len(Category))
    figure.savefig(path, dpi=90)


def plot_protocols(file: IO[bytes], rows: Sequence[Mapping[str, Any]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    pixel_sizes = sorted({row["pixel_um"] for row in rows}, reverse=True)
    for position, size in enumerate(pixel_sizes):
        rows_of_size = [row for row in rows if row["pixel_um"] == size]
        costs = [row["cost"] for row in rows_of_size]
        scores = [row["f1"] for row in rows_of_size]
        axes.plot(costs, scores, ".-", color=_line_colour(position), label=f"{size:g} µm pixels")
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
