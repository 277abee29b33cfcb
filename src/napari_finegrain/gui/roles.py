"""Every layer that the dock makes, by the role in its metadata, and the views that show them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    name: str
    paintable: bool = False
    overlay: bool = False  # never the selected layer, whose names show in the status bar
    temporary: bool = False  # shown by whatever made it, and not by a view


# From the bottom of the list to the top.
LAYERS = {
    "li": Role("Survey bands (LI)"),
    "hi": Role("Full scan (HI)"),
    "tissue": Role("Tissue, false colour"),
    "classes": Role("Diagnosis from the survey"),
    "fused": Role("Fused diagnosis"),
    "beside": Role("Survey diagnosis, beside"),
    "eu": Role("Unfamiliarity (EU)"),
    "drue": Role("Oddness (DRUE)"),
    "au": Role("Doubt (AU)"),
    "au_veil": Role("AU means nothing here", overlay=True),
    "uar": Role("Would a re-scan help? (UAR)"),
    "categories": Role("Doubt in the survey"),
    "current": Role("Doubt after the re-scans"),
    "plan": Role("Re-scan plan"),
    "outcomes": Role("What the re-scans brought"),
    "mask": Role("Tissue mask", paintable=True),
    "corrections": Role("Pathologist's classes", overlay=True),
    "excluded": Role("Excluded by the pathologist", overlay=True),
    "disputed": Role("Marked differently in two windows", overlay=True),
    "alarm": Role("Where the alarm was raised", overlay=True),
    "paint": Role("Always or never re-scan", paintable=True, overlay=True),
    "finding": Role("Around the region under review", temporary=True),
    "growing": Role("Analysing…", temporary=True),
}

# Each view's layers, with their opacity.
VIEWS: dict[str, dict[str, float]] = {
    "Tissue": {"tissue": 1, "disputed": 0.7, "alarm": 1},
    "Diagnosis": {"classes": 1, "fused": 1, "corrections": 1, "excluded": 0.8, "disputed": 0.7, "alarm": 1},
    "Doubt": {"tissue": 1, "categories": 0.75, "current": 0.75, "excluded": 0.8, "disputed": 0.7, "alarm": 1},
    "Plan": {"tissue": 1, "plan": 0.7, "paint": 0.6, "excluded": 0.8, "disputed": 0.7, "alarm": 1},
    "Compare": {"beside": 1, "fused": 1, "alarm": 1},
    "Doubt in the survey": {"tissue": 1, "categories": 0.75},
    "Unfamiliarity (EU)": {"eu": 1},
    "Doubt (AU)": {"au": 1, "au_veil": 1},
    "Would a re-scan help? (UAR)": {"tissue": 0.3, "uar": 1},
    "Oddness (DRUE)": {"drue": 1},
    "What the re-scans brought": {"tissue": 0.35, "outcomes": 1},
    "Tissue mask": {"tissue": 1, "mask": 0.4},
}
MAIN_VIEWS = {
    "Tissue": "The survey's bands in false colour",
    "Diagnosis": "The classes, fused with the re-scans if there are any",
    "Doubt": "Where the model is certain, unsure, or on unfamiliar ground, after any re-scans",
    "Plan": "What to re-scan, and what each region needs",
    "Compare": "The survey's diagnosis (left) beside the fused one (right)",
}
