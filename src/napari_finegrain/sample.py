"""The sample: a simulated core with its stain and true classes, and a model trained on others."""

from importlib.resources import files
from pathlib import Path

FOLDER = Path(str(files("napari_finegrain_assets.sample_data")))
LI = FOLDER / "simulated_core_li.ome.tif"
HI = FOLDER / "simulated_core_hi.ome.tif"
STAIN = FOLDER / "simulated_core_he.ome.tif"
ALIGNMENT = FOLDER / "simulated_core_alignment.json"
LABELS = FOLDER / "simulated_core_labels.png"
MODEL = FOLDER / "simulated.finegrain"
SEED = 1
