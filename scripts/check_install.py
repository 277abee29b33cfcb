"""Install the project as users do, outside the checkout, and run the sample in napari's own window.

wheel:   a wheel built from the sdist, in an empty environment
git:     a local git URL (the last commit), in an empty environment
beside:  as the plugin manager does, beside a napari whose packages must stay as they are
lowest:  the lowest versions that pyproject.toml declares
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Runs napari's own command, presses "Try the sample", and leaves once the fused map is exact.
CHECK = """
import os, sys
from napari.__main__ import main
from napari.qt import get_qapp
from qtpy.QtCore import QTimer
import napari, napari_finegrain, qtpy
from napari_finegrain import sample

assert sys.prefix in napari_finegrain.__file__ and sys.prefix in str(sample.MODEL), sample.MODEL
app, pressed = get_qapp(), []

def look():
    for dock in (widget for widget in app.allWidgets() if type(widget).__name__ == "InspectionDock"):
        if not pressed:
            pressed.append(next(w for w in app.allWidgets() if w.objectName() == "try_sample").click())
        elif not dock.busy:
            roles = {layer.metadata.get("finegrain") for layer in napari.current_viewer().layers}
            print(f"{len(roles)} layers with "
            f"{qtpy.API_NAME} {qtpy.QT_VERSION}", dock.messages.message.text(), flush=True)
            os._exit(0 if {"classes", "plan", "fused"} <= roles else 1)

timer = QTimer()
timer.timeout.connect(look)
timer.start(500)
sys.argv = ["napari", "--with", "napari-finegrain"]
main()
sys.exit(1)
"""


def run(*command: object, **options: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def uv(*arguments: object) -> str:
    quiet = [] if "freeze" in arguments else ["--quiet"]
    return run(sys.executable, "-m", "uv", *quiet, "--system-certs", *arguments)


def check(how: str, binding: str, reuse: bool, folder: Path) -> None:
    uv("venv", "--python", sys.executable, folder / "env")
    python = folder / "env" / ("bin/python" if os.name == "posix" else "Scripts/python.exe")

    def install(*what: object) -> None:
        uv("pip", "install", "--python", python, *what)

    def versions() -> set[str]:
        return set(uv("pip", "freeze", "--python", python).splitlines())

    target = f"napari-finegrain @ git+{ROOT.as_uri()}"
    if how != "git":
        uv("build", "--out-dir", folder / "dist", ROOT)
        target = next((folder / "dist").glob("*.whl"))
    qt = f"napari[{binding}]"
    if reuse:
        install("--no-deps", target)
        site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
        (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    elif how == "beside":
        install(qt)
        before = versions()
        install(target)
        if changed := before - versions():
            raise SystemExit(f"Installing the plugin replaced {', '.join(changed)}")
    elif how == "lowest":
        declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
        install(target, qt, *(requirement.replace(">=", "==") for requirement in declared))
    else:
        install(target, qt)
    screen = (
        ["xvfb-run", "--auto-servernum"] if shutil.which("xvfb-run") and not os.environ.get("DISPLAY") else []
    )
    settings = os.environ | {
        "FINEGRAIN_HOME": str(folder / "home"),
        "NAPARI_CONFIG": str(folder / "napari.yaml"),
    }
    print(f"{how}: {run(*screen, python, '-c', CHECK, cwd=folder, env=settings, timeout=300)}", end="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("how", choices=["wheel", "git", "beside", "lowest"])
    parser.add_argument("--binding", choices=["pyqt6", "pyside6"], default="pyqt6")
    parser.add_argument(
        "--reuse-libraries", action="store_true", help="take them from this environment: quicker"
    )
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        check(chosen.how, chosen.binding, chosen.reuse_libraries, Path(scratch).resolve())
