"""Every layer that the dock makes, by the role in its metadata, and the views that show them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    name: str
    paintable: bool = False
    temporary: bool = False  # It is shown by whatever made it, and not by a view.
    strength: float = 1.0  # Its opacity is this multiple of the maps' opacity.
    for_painting: bool = False  # It belongs to a scan that is being painted, which no model has seen.


# These run from the bottom of napari's list to the top.
LAYERS = {
    "li": Role("Survey bands (LI)"),
    "hi": Role("Full scan (HI)"),
    "stain": Role("Stain"),
    "tissue": Role("Tissue, computed from the scan"),
    "classes": Role("Diagnosis from the survey"),
    "fused": Role("Fused diagnosis"),
    "eu": Role("Unfamiliarity (EU)", strength=3),
    "drue": Role("Oddness (DRUE)", strength=3),
    "au": Role("Doubt (AU)", strength=3),
    "uar": Role("Would a re-scan help? (UAR)", strength=3),
    "categories": Role("Doubt in the survey"),
    "current": Role("Doubt after the re-scans"),
    "plan": Role("Re-scan plan"),
    "mask": Role("Tissue mask", paintable=True, strength=1.5),
    "corrections": Role("Pathologist's classes", strength=2),
    "lines": Role("Outlines and textures", strength=4.5),
    "excluded": Role("Excluded by the pathologist", strength=3),
    "disputed": Role("Marked differently in two windows", strength=3),
    "alarm": Role("Where the alarm was raised", strength=5),
    "paint": Role("Always or never re-scan", paintable=True, strength=2.5),
    "ground": Role("The scan that is being painted", for_painting=True),
    "prediction": Role("Prediction", for_painting=True),
    "unsure": Role("The prediction's doubt", strength=3, for_painting=True),
    "predicted_lines": Role("The prediction's outlines", strength=4.5, for_painting=True),
    "strokes": Role("Your strokes", strength=4, for_painting=True),
    "changed": Role("What the control changed", temporary=True),
    "finding": Role("Around the region under review", temporary=True),
    "pointer": Role("Look here", temporary=True),
    "brush": Role("Brush", paintable=True, temporary=True),
    "growing": Role("Analysing…", temporary=True),
}
BENEATH = ("li", "hi", "stain", "tissue", "ground")


@dataclass(frozen=True)
class View:
    # The first of these layers that exists is the fill. With none, the view's lines have their own fill.
    fill: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    needs: str = ""  # It may need "fused", "annotation", "stain" or "trial".


_WARNINGS = ("excluded", "disputed", "alarm")
VIEWS = {
    "Tissue": View(marks=("disputed", "alarm")),
    "Diagnosis": View(("fused", "classes"), ("corrections", *_WARNINGS)),
    "Doubt": View(("current", "categories"), _WARNINGS),
    "Plan": View(("plan",), ("paint", *_WARNINGS)),
    "Compare": View(marks=("alarm",), needs="fused"),
    "Differences": View(marks=("alarm",), needs="fused"),
    "Annotation": View(needs="annotation"),
    "Errors": View(needs="annotation"),
    "Doubt in the survey": View(("categories",)),
    "Unfamiliarity (EU)": View(("eu",)),
    "Doubt (AU)": View(("au",)),
    "Would a re-scan help? (UAR)": View(("uar",)),
    "Oddness (DRUE)": View(("drue",)),
    "What the re-scans brought": View(needs="fused"),
    "Tissue mask": View(("mask",)),
    "One band": View(),
    "Before and after teaching": View(needs="trial"),
    "Stain's fit": View(needs="stain"),
    "Stain beside the scan": View(needs="stain"),
}
SWIPED_VIEWS = ("Compare", "Before and after teaching")
MAIN_VIEWS = {
    "Tissue": "The tissue alone",
    "Diagnosis": "The classes, fused with the re-scans if there are any",
    "Doubt": "Where the model is unsure, or on unfamiliar ground, after any re-scans",
    "Plan": "What to re-scan, and what each region needs",
    "Compare": "The survey's diagnosis left of a line that you drag, and the fused one right of it",
}
