"""A device on the CPU that, like a GPU, mixes with no host tensor. It counts what it sends back."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("xpu", 7)
HOST = torch.device("cpu")
_MAY_MIX = {"__getitem__", "__setitem__", "_has_compatible_shallow_copy_type"}


def is_remote(value):
    return isinstance(value, torch.Tensor) and getattr(value.untyped_storage(), "is_remote", False)


def _placed(tensor, device):
    tensor.untyped_storage().is_remote = device == DEVICE
    return tensor


class RemoteDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.returned = []  # the size of each tensor that came back

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if function == torch.Tensor.device.__get__:
            return DEVICE if is_remote(args[0]) else HOST
        if name in ("to", "cpu"):
            return self._moved(name, args[0], list(args[1:]), kwargs)
        if kwargs.get("device") == DEVICE:
            made = function(*args, **kwargs | {"device": HOST})
            return made if is_remote(made) else _placed(made.clone(), DEVICE)
        tensors = [own for own in tree_leaves((args, kwargs)) if isinstance(own, torch.Tensor)]
        if not any(map(is_remote, tensors)):
            return function(*args, **kwargs)
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the device"
        if name == "copy_":
            self.returned += [] if is_remote(args[0]) else [args[1].numel()]
            return function(*args, **kwargs)
        if name == "__set__":  # a parameter's data
            return function(*args, **kwargs)
        if name in _MAY_MIX:
            assert is_remote(args[0]) or name.startswith("_has"), "a host tensor is indexed from the device"
            tensors = [own for own in args[2:] if isinstance(own, torch.Tensor)]
        assert all(is_remote(own) or not own.ndim for own in tensors), f"{name} mixes devices"
        result = function(*args, **kwargs)
        for own in tree_leaves(result):
            if isinstance(own, torch.Tensor):
                _placed(own, DEVICE)
        return result

    def _moved(self, name, tensor, args, kwargs):
        source = DEVICE if is_remote(tensor) else HOST
        target = HOST if name == "cpu" else kwargs.pop("device", None) or source
        if args and isinstance(args[0], torch.Tensor):
            target, args[0] = DEVICE if is_remote(args[0]) else HOST, args[0].dtype
        elif args and not isinstance(args[0], torch.dtype):
            target, args[0] = torch.device(args[0] or source), HOST
        moved = tensor.to(*args, **kwargs) if args or kwargs else tensor
        if source == DEVICE != target:
            self.returned.append(tensor.numel())
        return _placed(moved if source == target else moved.clone(), target)
