"""How review folders and batches are known. The dock asks before it has loaded anything heavy."""

from pathlib import Path

from ..io.atomic_folder import finish_saving

SUMMARY = "summary.json"
SURVEY = "survey.ome.tif"
MODEL = "model.finegrain"
REPLACED = "replaced"  # holds the reviews of other scans that were once in the folder
ORIGIN = "origin.txt"  # in a copy of unsaved work: the review folder that it belongs in
THUMBNAIL = "thumbnail.png"
SHEET = "plan.html"
REPORT = "report.html"
INDEX = "batch.json"


def is_review(folder: Path) -> bool:
    finish_saving(folder)
    return (folder / SUMMARY).is_file() and (folder / SURVEY).is_file()


def is_batch(folder: Path) -> bool:
    finish_saving(folder)
    return (folder / INDEX).is_file()


def shared_model_name(digest: str) -> str:
    """After its content, so that a batch run with another model leaves edited reviews theirs."""
    return f"model-{digest}.finegrain"
