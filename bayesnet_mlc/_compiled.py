"""The one way in which hot loops run: compiled by Numba on first use, unless the job is small.

A compiled function releases the interpreter lock. Python sees Ctrl-C only when it returns, so its
caller must hand it no more than about a second of work at a time.

Loading Numba and cached code takes about a second, and compiling takes many. So the first loops of
a process are interpreted, until they have used up an allowance of steps. The answers are the same
to the bit: a loop sees only operations on which Python and Numba agree, and if it reaches for any
other, overflows or runs too long, its writes are undone and it is compiled after all.
"""

import builtins
import dis
import hashlib
import inspect
import math
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from bayesnet_mlc._typing import Array

ALLOWANCE = 600_000
"""Turns of a loop. They take about half as long as loading Numba does."""

# Starting a loop or a call takes as long as this many turns, and so does copying this many bytes.
_STEPS_TO_START, _BYTES_PER_STEP = 2, 1024

_SAFE_BUILTINS = "abs", "bool", "enumerate", "float", "int", "len", "max", "min", "slice", "zip"
_SAFE_NUMPY = (
    *("arange", "empty", "empty_like", "flatnonzero", "full", "ones", "zeros", "zeros_like"),
    *("bool_", "float64", "int16", "int32", "int64", "intp", "uint32", "uint64", "uintp"),
    *("inf", "isfinite", "isinf", "isnan", "nan", "sqrt"),
)
# NumPy adds in another order than Numba does, and its sorts break ties in another way.
_UNSAFE_METHODS = {"sum", "prod", "mean", "std", "var", "dot", "cumsum", "argsort", "argpartition"}
_UNSAFE_OPERATORS = {"**", "**=", "@", "@="}


def compiled(function: Callable[..., Any]) -> "CompiledFunction":
    """Compile a loop over arrays."""
    return CompiledFunction(function, fastmath=False)  # Or it would follow its first caller.


def inlined(function: Callable[..., Any]) -> "CompiledFunction":
    """Compile a small step into the loops that call it."""
    return CompiledFunction(function, inline="always")


def vectorised(function: Callable[..., Any]) -> "CompiledFunction":
    """Compile a loop whose sums may be regrouped, so that they run in SIMD lanes."""
    return CompiledFunction(function, fastmath={"reassoc", "contract"})


def stop_interpreting() -> None:
    """Run compiled code for every call from now on."""
    CompiledFunction.interpreter = None


@cache
def load_numba() -> None:
    """Import Numba whole. Cut short by Ctrl-C, it would stay broken until Python is restarted."""

    def load() -> None:
        from numba import extending, typeof

        from bayesnet_mlc._numba_internals import finish_importing

        extending.typeof_impl.register(CompiledFunction, lambda loop, _: typeof(loop.dispatcher))
        finish_importing()

    _holding_ctrl_c(load, ())


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _holding_ctrl_c(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Put off Ctrl-C until the work has ended, except while it compiles, which takes long."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if not (callable(handler) and _is_main_thread()):
        return work(*arguments)

    def hold(*received: Any) -> None:
        if getattr(work, "is_compiling", False):
            handler(*received)
        else:
            held.append(received)

    try:
        signal.signal(signal.SIGINT, hold)
        return work(*arguments)
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


class NeedsCompiling(Exception):
    """The loop cannot be interpreted, or has become worth compiling."""


class Interpreter:
    """Runs loops within one allowance of steps."""

    def __init__(self, allowance: float = ALLOWANCE) -> None:
        self.steps_left = allowance
        self._functions: dict[CompiledFunction, Callable[..., Any]] = {}

    def run(self, loop: "CompiledFunction", arguments: tuple[Any, ...]) -> Any:
        """Give what the loop returns, or raise `NeedsCompiling` and change nothing."""
        arrays = list(_arrays_in(arguments))
        if any(array.dtype == np.float32 for array in arrays):  # Numba widens these in a sum.
            raise NeedsCompiling
        self.spend(_STEPS_TO_START + sum(array.nbytes for array in arrays) // _BYTES_PER_STEP)
        before = [(array, array.copy()) for array in arrays if array.flags.writeable]
        try:
            with np.errstate(over="raise", invalid="raise", under="ignore", divide="ignore"):
                if loop.numpy_twin is not None:
                    return loop.numpy_twin(self.spend, *arguments)
                return _as_numba_returns(self._function(loop)(*arguments))
        except Exception as error:
            for array, copy in before:
                array[...] = copy
            raise NeedsCompiling from error

    def spend(self, steps: float) -> None:
        """Take steps from the allowance, before they are run."""
        self.steps_left -= steps
        if self.steps_left < 0:
            raise NeedsCompiling

    def _range(self, *bounds: int) -> range:
        turns = range(*bounds)
        self.spend(_STEPS_TO_START + len(turns))
        return turns

    def _function(self, loop: "CompiledFunction") -> Callable[..., Any]:
        """Give the loop's own code, with safe stand-ins for the global names that it uses."""
        if loop not in self._functions:
            own = loop.py_func
            if loop.targetoptions.get("fastmath") or not _is_safe(own.__code__):
                return _refuse
            safe = {name: getattr(builtins, name) for name in _SAFE_BUILTINS}
            names: dict[str, Any] = {"__builtins__": safe | {"range": self._range}}
            function = FunctionType(own.__code__, names, None, own.__defaults__, own.__closure__)
            self._functions[loop] = function
            for name in own.__globals__.keys() & set(names_in(own.__code__)):
                value = own.__globals__[name]
                if isinstance(value, ModuleType):
                    value = _MODULES.get(value)
                names[name] = (
                    self._function(value) if isinstance(value, CompiledFunction) else value
                )
        return self._functions[loop]


class CompiledFunction:
    """A function that Python and other compiled functions can both call."""

    interpreter: ClassVar[Interpreter | None] = Interpreter()
    """Runs the main thread's calls, until Numba is loaded."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        # Numba reads these two names when it inlines a call.
        self.py_func, self.targetoptions = function, options
        self.numpy_twin: Callable[..., Any] | None = None
        self._may_return_arrays = True

    def in_numpy(self, twin: Callable[..., Any]) -> Callable[..., Any]:
        """Have the interpreter run array operations that give the loop's result to the bit.

        The twin first takes a function, which it calls with its cost in turns of a Python loop.
        """
        self.numpy_twin = twin
        return twin

    @cached_property
    def dispatcher(self) -> Any:
        """Numba's own version of the function. Importing Numba is slow, so it waits until here.

        A function that returns no array may be called this way, which saves a few microseconds.
        """
        load_numba()
        import numba

        from bayesnet_mlc._numba_internals import keep_on_disk

        stop_interpreting()
        dispatcher = numba.njit(nogil=True, error_model="numpy", **self.targetoptions)(self.py_func)
        keep_on_disk(dispatcher, _fingerprint(self.__module__))
        return dispatcher

    def __call__(self, *arguments: Any) -> Any:
        """Run the function, and hold back Ctrl-C until it has returned.

        Numba runs a little Python to wrap the arrays that it returns. A KeyboardInterrupt raised
        there would crash the interpreter. Other functions are spared the 10 µs that this takes.
        """
        if (interpreter := self.interpreter) is not None and _is_main_thread():
            with suppress(NeedsCompiling):
                return interpreter.run(self, arguments)
        if not self._may_return_arrays:
            return self.dispatcher(*arguments)
        result = _holding_ctrl_c(self.dispatcher, arguments)
        self._may_return_arrays = not isinstance(result, int | float | None)
        return result

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


@cache
def _fingerprint(module_name: str) -> str:
    """Digest what a module's compiled code is made of: its source, constants and callees."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(inspect.getsource(module).encode())
    found = vars(module)
    loops = [f.py_func for f in found.values() if isinstance(f, CompiledFunction)]
    for name in sorted({name for loop in loops for name in names_in(loop.__code__)}):
        value = found.get(name)
        if isinstance(value, CompiledFunction) and value.__module__ != module_name:
            digest.update(_fingerprint(value.__module__).encode())
        elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
            digest.update(pickle.dumps(value))
    return digest.hexdigest()


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the global names and the attributes that some code uses."""
    return (name for part in _parts(code) for name in part.co_names)


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _parts(inner)


@cache
def _is_safe(code: CodeType) -> bool:
    steps = (step for part in _parts(code) for step in dis.get_instructions(part))
    operators = {step.argrepr for step in steps if step.opname == "BINARY_OP"}
    return _UNSAFE_METHODS.isdisjoint(names_in(code)) and _UNSAFE_OPERATORS.isdisjoint(operators)


def _refuse(*arguments: Any) -> None:
    raise NeedsCompiling


def _arrays_in(values: tuple[Any, ...]) -> Iterator[Array]:
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, tuple):
            yield from _arrays_in(value)


def _as_numba_returns(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_numba_returns, value))
    return value.item() if isinstance(value, np.generic) else value


def _log(x: float) -> float:
    return math.log(x) if x != 0 else -math.inf


# Numba calls the C library for these, as Python's math does. NumPy's own round differently.
_FROM_C = {"exp": math.exp, "expm1": math.expm1, "log": _log, "log1p": math.log1p}
_MODULES = {
    np: SimpleNamespace(**_FROM_C, **{name: getattr(np, name) for name in _SAFE_NUMPY}),
    math: SimpleNamespace(**_FROM_C, inf=math.inf, isnan=math.isnan, sqrt=math.sqrt),
}
