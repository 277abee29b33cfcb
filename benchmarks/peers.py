"""The libraries that we are measured against, made to import under the latest torch."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from unittest import mock

import torch


def monai(module: str) -> ModuleType:
    """MONAI 1.6 decorates a network that we never use with a call that torch 2.16 has dropped."""
    with mock.patch.object(torch.jit, "interface", lambda decorated: decorated, create=True):
        return import_module(f"monai.{module}")


def mahalanobis_detector() -> type:
    """pytorch-ood's, without the parts of that package that need torchvision."""
    for package in ("pytorch_ood", "pytorch_ood.detector", "pytorch_ood.utils"):
        if package not in sys.modules:
            sys.modules[package] = module_from_spec(find_spec(package))  # registered, but not run
    vars(sys.modules["pytorch_ood.utils"]).update(vars(import_module("pytorch_ood.utils.utils")))
    return import_module("pytorch_ood.detector.mahalanobis").Mahalanobis
