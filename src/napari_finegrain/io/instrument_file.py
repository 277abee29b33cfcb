"""Instrument profiles, as TOML."""

import tomllib
from pathlib import Path

import tomli_w
from pydantic import ValidationError

from ..core.errors import FinegrainError, complaints
from ..scan.instrument import Instrument
from .atomic import atomic_file

EXAMPLES = {
    path.stem: path for path in sorted((Path(__file__).parents[1] / "scan" / "instruments").glob("*.toml"))
}


def read_instrument(path: str | Path) -> Instrument:
    """Read a TOML profile, or a shipped example by its name: `ftir` or `laser`.

    Returns
    -------
    Instrument
        Its lengths are in µm and its times in minutes, whatever units the file used.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> settings = fg.Settings(instrument=fg.read_instrument("laser"), budget="15min")
    >>> sorted({mode.pixel for mode in settings.instrument.modes})
    [1.1, 5.5, 11.0]
    """
    path = Path(path) if Path(path).is_file() else EXAMPLES.get(str(path), Path(path))
    try:
        return Instrument.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise FinegrainError(f"The profile {path.name} cannot be used. {complaints(error)}") from error
    except OSError as error:
        raise FinegrainError(
            f"Cannot read the profile {path}: {error.strerror}. The examples are {' and '.join(EXAMPLES)}."
        ) from error
    except ValueError as error:
        raise FinegrainError(f"{path.name} is not a TOML file saved as UTF-8: {error}.") from error


def write_instrument(path: Path, instrument: Instrument) -> None:
    """Write a TOML profile with its times in seconds, as people give them."""
    content = instrument.model_dump(mode="json", exclude_defaults=True)
    content["move_time"] = f"{instrument.move_time * 60:.6g} s"
    for entry, mode in zip(content["modes"], instrument.modes, strict=True):
        entry["frame_time"] = f"{mode.frame_time * 60:.6g} s"
        entry["setup_time"] = f"{mode.setup_time * 60:.6g} s"
    with atomic_file(path) as draft:
        draft.write_text(tomli_w.dumps(content), "utf-8")
