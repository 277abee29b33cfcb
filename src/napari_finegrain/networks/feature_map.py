"""A stack's features, kept for the steps that come after the network."""

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from ..core.memory import is_out_of_memory
from ..core.scratch import release, scratch
from ..core.windows import Window
from .runtime import Runtime
from .unet import FEATURES


class FeatureMap:
    """Holds (row, col, feature) values in 16 bits: on a GPU while it has room, and else in scratch."""

    def __init__(self, runtime: Runtime, shape: tuple[int, int], width: int = FEATURES) -> None:
        self._runtime = runtime
        self.scratch = None
        dtype = runtime.dtype if runtime.reduced else torch.float16
        if runtime.device.type not in ("cpu", "mps"):  # whose memory is the host's
            try:
                # This fails unless twice the room is free, which leaves some to spare.
                torch.empty((*shape, 2 * width), dtype=dtype, device=runtime.device)
                self.values = torch.zeros((*shape, width), dtype=dtype, device=runtime.device)
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
        self.scratch = scratch((*shape, width), np.float16)
        self.values = torch.from_numpy(self.scratch).view(dtype)

    @torch.inference_mode()
    def put(self, window: Window, features: Tensor, where: Array | None = None) -> None:
        kept = self.values[window.slices()]
        if where is not None and not where.all():
            features = features.to(kept).where(torch.from_numpy(where[..., None]).to(kept.device), kept)
        kept.copy_(features)

    def at(self, rows: slice, cols: slice, where: Array) -> Tensor:
        """Return (pixel, feature) on the runtime's device, for a mask over these rows and columns."""
        height, width, _ = self.values.shape
        places = (np.arange(height)[rows, None] * width + np.arange(width)[cols]).compress(where.ravel())
        chosen = self.values.flatten(0, 1).index_select(0, torch.from_numpy(places).to(self.values.device))
        return self._runtime.tensor(chosen)

    def release(self) -> None:
        release(self.scratch)
