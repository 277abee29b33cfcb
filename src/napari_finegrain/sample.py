"""The sample: a simulated core, and a model trained on other simulated cores."""

from importlib.resources import files
from pathlib import Path

FOLDER = Path(str(files("napari_finegrain_assets.sample_data")))
LI = FOLDER / "simulated_core_li.ome.tif"
HI = FOLDER / "simulated_core_hi.ome.tif"
MODEL = FOLDER / "simulated.finegrain"
SEED = 1
