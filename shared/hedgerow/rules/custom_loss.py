"""Lets the kernels call a loss that the user wrote in Python."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from hedgerow.errors import InputError
from hedgerow.schema.settings import CUSTOM_LOSS

Function: TypeAlias = Callable[[float, float], float]  # Of the forecast and the outcome.
LossOption: TypeAlias = str | tuple[Function, Function] | None

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double)
_LARGEST = 1e100  # Rules add up its square.
NO_CALLBACKS = (_CALLBACK(lambda *_: math.nan),) * 2  # Never called, but typed as a user's are.


class CustomLoss:
    """A function that fails gives the kernel NaN, which teaches nothing; `check` then raises."""

    def __init__(self, value: Function, gradient: Function) -> None:
        self.functions = value, gradient
        self._failure: BaseException | None = None
        self.callbacks = self._callback(value, "loss"), self._callback(gradient, "gradient")

    def check(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _callback(self, function: Function, what: str) -> Any:
        def guarded(forecast: float, outcome: float) -> float:
            if self._failure is None:
                try:
                    if abs(result := float(function(forecast, outcome))) <= _LARGEST:
                        return result
                    raise InputError(
                        f"the {what} is {result} for forecast {forecast} and outcome {outcome}"
                    )
                except BaseException as error:  # Nothing can be raised through a kernel.
                    self._failure = error
            return math.nan

        return _CALLBACK(guarded)


def split_loss(loss: Any) -> tuple[str | None, CustomLoss | None]:
    """The `loss` setting, and the user's functions if it was given as a pair of them."""
    if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
        return CUSTOM_LOSS, CustomLoss(*loss)
    if callable(loss):
        raise InputError("give your own loss with its gradient, as loss=(function, gradient)")
    return loss, None
