"""A view as a figure for a talk or a paper: the picture, its title, a scale bar and a legend."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..io.atomic import atomic_file
from .textures import Key

_HATCHES = {"stripes": "/////", "dots": "....", "grid": "++++"}
_WIDTH_INCHES = 7.0


@dataclass(frozen=True)
class Caption:
    """A caption holds all that a reader needs beside the picture."""

    title: str = ""
    right_title: str = ""
    beneath: str = ""
    keys: Sequence[Key] = field(default_factory=list)
    ramp: tuple[str, str, tuple[str, ...]] | None = None  # a score's two ends in words, and its colours


def write_figure(path: Path, picture: Array, width_um: float, caption: Caption, footnote: str) -> None:
    """Write the figure as PNG or PDF, by the path's suffix."""
    from matplotlib import rc_context
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    from .views import scale_bar

    if path.suffix.lower() not in (".png", ".pdf"):
        raise FinegrainError(f"{path.name} must end in .png or .pdf.")
    rows, cols = picture.shape[:2]
    with (
        rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42}),
        atomic_file(path) as draft,
    ):
        figure = Figure((_WIDTH_INCHES, _WIDTH_INCHES * rows / cols))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.imshow(picture, interpolation="none")
        axes.set_axis_off()
        axes.set_title(caption.title, loc="left", fontweight="bold")
        axes.set_title(caption.right_title, loc="right", fontweight="bold")
        length, words = scale_bar(width_um)
        bar = AnchoredSizeBar(
            axes.transData,
            length / width_um * cols,
            words,
            loc="lower right",
            pad=0.4,
            borderpad=0.6,
            sep=3,
            size_vertical=cols / 150,
        )
        axes.add_artist(bar)
        patches = [
            Patch(
                facecolor=key.colour if key.texture == "outline" else "white",
                edgecolor="grey" if key.texture == "none" else key.colour,
                hatch=_HATCHES.get(key.texture),
                linewidth=2 if key.texture == "frame" else 0.8,
            )
            for key in caption.keys
        ]
        if patches:
            # Matplotlib drops a name that starts with an underscore, so each starts with a space.
            names = [f" {key.name}" for key in caption.keys]
            axes.legend(patches, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        if caption.ramp:
            low, high, colours = caption.ramp
            scale = ScalarMappable(cmap=LinearSegmentedColormap.from_list("", colours))
            colour_bar = figure.colorbar(scale, cax=axes.inset_axes((1.02, 0, 0.03, 0.4)))
            colour_bar.set_ticks([0, 1], labels=[low, high])
        axes.annotate(
            f"{caption.beneath}\n{footnote}",
            xy=(0, 0),
            xytext=(0, -4),
            xycoords="axes fraction",
            textcoords="offset points",
            va="top",
            size=8,
        )
        figure.savefig(draft, dpi=max(200, cols / _WIDTH_INCHES), bbox_inches="tight")
