"""A scan that is opened again for each use, so that a cohort need not fit in memory in any format."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...core.arrays import Sliceable
from ...scan.stack import Stack


def reopened(open_stack: Callable[[], Stack]) -> Stack:
    stack = open_stack()
    return replace(stack, data=_Reopened(open_stack, stack.data))


class _Reopened:
    def __init__(self, open_stack: Callable[[], Stack], like: Sliceable) -> None:
        self._open_stack = open_stack
        self.shape = like.shape
        self.dtype = like.dtype

    def __getitem__(self, key: Any) -> Any:
        return _recently_opened(self._open_stack).data[key]


@lru_cache(maxsize=2)
def _recently_opened(open_stack: Callable[[], Stack]) -> Stack:
    return open_stack()
