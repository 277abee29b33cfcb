import os
import subprocess
import sys
from pathlib import Path

import pytest

import napari_finegrain as fg


@pytest.mark.parametrize(
    "command", [["napari_finegrain", "open"], ["napari", "--with", "napari-finegrain"]], ids=" ".join
)
def test_teaching_and_training_work_however_the_plugin_was_started(command, tmp_path):
    cores, model = fg.write_cohort(tmp_path / "cores", range(2), side=24), tmp_path / "new.finegrain"
    user = Path(__file__).with_name("as_a_user.py")
    run = subprocess.run(
        [sys.executable, "-X", "faulthandler", user, cores, model, *command],
        env=os.environ | {"NAPARI_CONFIG": str(tmp_path / "napari.yaml")},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert (run.returncode, run.stdout.split()[-2:]) == (0, ["taught", "trained"]), run.stderr
    assert fg.load_model(model).classes
