"""Survey a slide fast, see where the segmenter is unsure, and re-scan only what pays.

For research use only. Importing this package imports neither torch nor Qt: each name loads when it is used.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import FinegrainError as FinegrainError
    from .io.annotations import read_labels as read_labels
    from .io.cores_table import read_cores as read_cores
    from .io.images import read_stack as read_stack
    from .io.instrument_file import read_instrument as read_instrument
    from .io.model_file import load_model as load_model
    from .io.model_file import save_model as save_model
    from .io.ome_writer import write_stack as write_stack
    from .networks.drue import drue_map as drue_map
    from .networks.drue import fit_drue as fit_drue
    from .settings import Settings as Settings
    from .simulation.core import simulate_core as simulate_core
    from .stack import Stack as Stack
    from .training.recipe import TrainOptions as TrainOptions
    from .workflows.analyze import analyze as analyze
    from .workflows.analyze import plan as plan
    from .workflows.evaluate import evaluate as evaluate
    from .workflows.save import save_review as save_review
    from .workflows.train import train as train

# OpenMP's idle threads spin for milliseconds by default, which slows torch tenfold on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")

_HOMES = {
    "FinegrainError": "errors",
    "Settings": "settings",
    "Stack": "stack",
    "TrainOptions": "training.recipe",
    "analyze": "workflows.analyze",
    "drue_map": "networks.drue",
    "evaluate": "workflows.evaluate",
    "fit_drue": "networks.drue",
    "load_model": "io.model_file",
    "plan": "workflows.analyze",
    "read_cores": "io.cores_table",
    "read_instrument": "io.instrument_file",
    "read_labels": "io.annotations",
    "read_stack": "io.images",
    "save_model": "io.model_file",
    "save_review": "workflows.save",
    "simulate_core": "simulation.core",
    "train": "workflows.train",
    "write_stack": "io.ome_writer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(_HOMES)
