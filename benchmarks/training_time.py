"""Default training on the breast cores, beside that of another checkout, such as release 0.1.0."""

import os
import subprocess
import sys
import time
from pathlib import Path

from cohorts import Cohorts


def main() -> None:
    cohorts = Cohorts(__doc__, lambda parser: parser.add_argument("other", type=Path, help="its folder"))
    seconds = {}
    for name, checkout in (("other", cohorts.arguments.other), ("default", Path(__file__).parents[1])):
        model = cohorts.results / f"{name}-seed0.finegrain"
        command = [
            sys.executable,
            "-m",
            "napari_finegrain",
            "train",
            cohorts.table("default", "train"),
            "-o",
            model,
        ]
        started = time.perf_counter()
        subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(checkout / "src")}, check=True, capture_output=True
        )
        seconds[name] = time.perf_counter() - started
    print(f"Training takes {seconds['default']:.0f} s, against {seconds['other']:.0f} s.")


if __name__ == "__main__":
    main()
