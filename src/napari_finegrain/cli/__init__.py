"""The `finegrain` command: arguments in, one workflow called.

Each command imports its workflow when it runs, so that `--help` needs neither torch nor Qt.
"""

import io
import logging
import os
import sys

import typer

from ..core.errors import FinegrainError
from ..core.memory import explaining_lack_of_memory
from . import models, reviews, stacks

app = typer.Typer(
    help="Survey a slide fast, see where the segmenter is unsure, and re-scan only what pays. "
    "For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("open")(stacks.open_in_napari)
for command in (
    stacks.info,
    stacks.align,
    stacks.dearray,
    models.design,
    models.train,
    models.teach,
    reviews.analyze,
    reviews.batch,
    reviews.plan,
    reviews.fuse,
    reviews.measure,
    models.evaluate,
    models.recalibrate,
):
    app.command()(command)


def main() -> None:
    # OpenMP's idle threads spin for milliseconds by default, which slows torch tenfold on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    logging.getLogger("tifffile").addHandler(logging.NullHandler())  # our own message says what is wrong
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows code page has no τ
    try:
        with explaining_lack_of_memory():
            app()
    except FinegrainError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
