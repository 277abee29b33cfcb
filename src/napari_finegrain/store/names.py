"""How review folders and studies are known. The dock asks before it has loaded anything heavy."""

from pathlib import Path

from ..io.atomic_folder import finish_saving

RECORD = "record.json"
SUMMARY = "summary.json"
SURVEY = "survey.ome.tif"
MODEL = "model.finegrain"
REPLACED = "replaced"  # It holds the reviews of other scans that were once in the folder.
ORIGIN = "origin.txt"  # In a copy of unsaved work, it names the review folder that the work belongs in.
THUMBNAIL = "thumbnail.png"
TISSUE = "tissue.jpg"
SHEET = "plan.html"
REPORT = "report.html"
STUDY_RECORD = "batch.json"
ADDED = "added"  # In a study, it holds the tables of slides that were added by de-arraying.


def is_review(folder: Path) -> bool:
    finish_saving(folder)
    return (folder / SURVEY).is_file() and record_file(folder).is_file()


def record_file(folder: Path) -> Path:
    """Return the file that every save of this review rewrites. Before format 3, that was the summary."""
    return folder / RECORD if (folder / RECORD).is_file() else folder / SUMMARY


def is_study(folder: Path) -> bool:
    finish_saving(folder)
    return (folder / STUDY_RECORD).is_file()


def shared_model_name(digest: str) -> str:
    """It is named after its content, so that no change of a study's model takes one from under a core."""
    return f"model-{digest}.finegrain"
