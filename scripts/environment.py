"""Keeps .venv installed, for scripts/run, scripts/setup and scripts/test.

This starts under whichever Python the machine has, from 3.8 on, and uses only the standard library.
uv then fetches the Python that .python-version names, and every package.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
OWN_UV = ROOT / ".uv"
OLDEST_UV = "0.14"
# A peer for tests and benchmarks. Its own requirements would replace torch, and its detector needs few.
PEER = "pytorch-ood>=0.4"
QT_PACKAGES = (
    "libgl1",
    "libgl1-mesa-dri",
    "libegl1",
    "libglx-mesa0",
    "libxkbcommon-x11-0",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-image0",
    "libxcb-keysyms1",
    "libxcb-randr0",
    "libxcb-render-util0",
    "libxcb-shape0",
    "libxcb-xinerama0",
    "libxcb-xfixes0",
    "libdbus-1-3",
    "libfontconfig1",
    "fonts-dejavu-core",
)
VIRTUAL_SCREEN_PACKAGES = ("xvfb", "xauth")


def program(name: str) -> Path:
    """Return where a command of .venv is."""
    return VENV / "Scripts" / f"{name}.exe" if os.name == "nt" else VENV / "bin" / name


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def hand_over(*command: str | Path) -> None:
    """End this script with the command's status."""
    arguments = [str(word) for word in command]
    if os.name == "nt":  # There, exec returns to the prompt while the command still runs.
        sys.exit(subprocess.call(arguments))
    os.execvp(arguments[0], arguments)


def set_up(extra: str) -> None:
    """Install whatever is missing for the extra, which is qt or dev."""
    install_system_packages(QT_PACKAGES + (VIRTUAL_SCREEN_PACKAGES if extra == "dev" else ()))
    digest = digest_of_inputs()
    stamps = [VENV / f"installed-{name}" for name in (extra, "dev")]
    if any(stamp.is_file() and stamp.read_text() == digest for stamp in stamps) and has_right_python():
        return
    say("Installing into .venv; the first time takes a few minutes.")
    try:
        install_project(find_uv(), extra)
    except subprocess.CalledProcessError:
        sys.exit("Installing failed, for the reason above. Mend that, and run this again.")
    stamps[0].write_text(digest)


def install_project(uv: str, extra: str) -> None:
    # A hospital's proxy is often known only to the system's own certificates.
    environment = {"UV_SYSTEM_CERTS": "1", **os.environ}
    if not has_right_python():
        create = [uv, "venv", "--quiet", "--clear", "--seed", "--python", wanted_python(), str(VENV)]
        subprocess.run(create, check=True, cwd=ROOT, env=environment)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", str(program("python"))]

    chosen_torch = shlex.split(os.environ.get("FINEGRAIN_TORCH", ""))
    if chosen_torch:
        command = [*install, "--reinstall-package", "torch", *chosen_torch]
        subprocess.run(command, check=True, env=environment)
    else:
        command = [*install, "--torch-backend", torch_backend(), "--upgrade-package", "torch", "torch"]
        attempt = subprocess.run(command, env=environment, capture_output=True)
        if attempt.returncode:
            say("PyTorch's own index cannot be reached, so torch comes from the usual one.")
            say("That build brings several GB of CUDA on Linux, and has no CUDA on Windows.")

    project = ["--reinstall-package", "napari-finegrain", "--editable", f".[{extra}]"]
    subprocess.run([*install, *project], check=True, cwd=ROOT, env=environment)
    if extra == "dev":
        subprocess.run([*install, "--no-deps", PEER], check=True, env=environment)


def torch_backend() -> str:
    """Return uv's name for the build. With "auto", uv takes the newest CUDA that the card's driver runs."""
    lister = shutil.which("nvidia-smi")
    return "auto" if lister and "GPU" in output_of(lister, "--list-gpus") else "cpu"


def find_uv() -> str:
    """Return the machine's uv if it is recent, and else a copy that is kept in .uv."""
    own_folder = str(OWN_UV / "bin")
    for uv in (shutil.which("uv"), shutil.which("uv", path=own_folder)):
        if uv and is_recent(uv):
            return uv
    if not output_of(sys.executable, "-m", "pip", "--version"):
        sys.exit(
            f"This needs uv {OLDEST_UV} or later, or pip to fetch it with. "
            "Install either; on Debian and Ubuntu: sudo apt-get install python3-pip"
        )
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--quiet", "--only-binary", ":all:"]
    subprocess.run([*pip, "--upgrade", "--target", str(OWN_UV), f"uv>={OLDEST_UV}"], check=True)
    return str(shutil.which("uv", path=own_folder))


def is_recent(uv: str) -> bool:
    words = output_of(uv, "--version").split()
    return len(words) > 1 and release_of(words[1]) >= release_of(OLDEST_UV)


def release_of(version: str) -> list[int]:
    return [int(number) for number in version.split(".")[:2]]


def wanted_python() -> str:
    return (ROOT / ".python-version").read_text().strip()


def has_right_python() -> bool:
    return output_of(str(program("python")), "--version").startswith(f"Python {wanted_python()}.")


def digest_of_inputs() -> str:
    """The manifest and the sample are copied at install time, so a change to them installs again."""
    digest = hashlib.sha256(f"{ROOT} {torch_backend()} {os.environ.get('FINEGRAIN_TORCH')}".encode())
    copied = [ROOT / "napari.yaml", *sorted((ROOT / "sample_data").glob("*.*"))]
    for path in [ROOT / "pyproject.toml", Path(__file__), *copied]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def install_system_packages(packages: tuple[str, ...]) -> None:
    """On Debian and Ubuntu, install what Qt needs, or say how to if this user may not."""
    if not shutil.which("dpkg-query"):
        return
    listing = output_of("dpkg-query", "--show", "--showformat", "${Package} ${db:Status-Status}\n")
    installed = {line.split()[0] for line in listing.splitlines() if line.endswith(" installed")}
    missing = [package for package in packages if package not in installed]
    if not missing:
        return
    if os.geteuid() != 0:
        say(f"Qt needs some system libraries. Install them with: sudo apt-get install {' '.join(missing)}")
        return
    say("Installing the system libraries that Qt needs.")
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for arguments in (["update"], ["install", "--yes", *missing]):
        subprocess.run(["apt-get", "-qq", *arguments], check=True, env=environment, stdout=sys.stderr)


def output_of(*command: str) -> str:
    """Return what the command prints, or nothing if it fails or does not exist."""
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
