import importlib
import os
import signal
import subprocess
import sys
import tempfile
import threading

import numpy as np
import pytest

from bayesnet_mlc._compiled import (
    CompiledFunction,
    Interpreter,
    NeedsCompiling,
    _fingerprint,
    compiled,
    vectorised,
)

HELPER = """
from bayesnet_mlc._compiled import inlined
from loop_constants import STEP

@inlined
def advance(x):
    return {factor} * x + STEP
"""
LOOP = """
from bayesnet_mlc._compiled import compiled
from loop_helper import advance

@compiled
def loop(x):
    return advance(x)
"""


@pytest.fixture
def run_afresh(tmp_path, monkeypatch):
    def run(factor, step, x=1):
        (tmp_path / "loop_helper.py").write_text(HELPER.format(factor=factor))
        (tmp_path / "loop_constants.py").write_text(f"STEP = {step}")
        importlib.invalidate_caches()
        _fingerprint.cache_clear()
        try:
            loop = importlib.import_module("loop_main").loop.dispatcher
            return loop(x), bool(loop.stats.cache_hits)
        finally:
            for name in ("loop_main", "loop_helper", "loop_constants"):
                del sys.modules[name]

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "loop_main.py").write_text(LOOP)
    return run


def test_cached_code_is_reused_until_a_helper_or_a_constant_changes(run_afresh):
    assert run_afresh(2, 1) == (3, False)
    assert run_afresh(2, 1) == (3, True)
    assert run_afresh(20, 1) == (21, False)
    assert run_afresh(20, 5) == (25, False)


def test_a_cache_is_read_where_no_folder_can_be_written(run_afresh, tmp_path, monkeypatch):
    def refuse(**options):
        raise PermissionError  # Permissions themselves would not stop root.

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("numba.config.CACHE_LOCATOR_CLASSES", "", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert run_afresh(2, 1) == (3, False)
    files = sorted(tmp_path.rglob("*.nb?"))
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", refuse)
        assert run_afresh(2, 1) == (3, True)
        assert run_afresh(2, 1, x=0.5) == (2.0, False)
    assert len(files) == 2 and sorted(tmp_path.rglob("*.nb?")) == files


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_is_compiled_again_and_mended(
    ending, kept, run_afresh, tmp_path, monkeypatch
):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    assert run_afresh(2, 1) == (3, False)
    (path,) = tmp_path.rglob(f"loop_main*.{ending}")
    path.write_bytes(path.read_bytes()[:kept])
    assert run_afresh(2, 1) == (3, False)
    assert run_afresh(2, 1) == (3, True)


def test_loops_still_run_if_numba_changes_inside(run_afresh, monkeypatch):
    monkeypatch.delattr("numba.core.caching.CacheImpl._locator_classes")
    assert [run_afresh(2, 1), run_afresh(2, 1)] == [(3, False)] * 2


@compiled
def add_products(codes, totals):
    for at in range(len(codes)):
        for _ in range(10):
            totals[at] += codes[at] * codes[at]
    return totals[0]


@pytest.mark.parametrize(
    ("codes", "is_compiled"), [([2, 3], False), ([2, 300], True), ([2] * 50, True)], ids=str
)
def test_a_loop_is_interpreted_unless_it_overflows_or_runs_long(codes, is_compiled, monkeypatch):
    monkeypatch.setattr(CompiledFunction, "interpreter", Interpreter(allowance=100))
    loop, totals = compiled(add_products.py_func), np.ones(len(codes))
    first = loop(np.array(codes, np.int16), totals)
    assert totals.tolist() == [1 + 10 * code**2 for code in codes]
    assert (first, type(first)) == (41, float)
    assert (CompiledFunction.interpreter is None) == is_compiled


@pytest.mark.parametrize(
    ("loop", "dtype"),
    [
        (compiled(lambda x: x.sum()), float),
        (compiled(lambda x: np.sum(x)), float),
        (compiled(lambda x: sum(x)), float),
        (compiled(lambda x: x @ x), float),
        (compiled(lambda x: x[0] ** 0.3), float),
        (compiled(lambda x: np.exp(x)), float),
        (compiled(lambda x: np.tanh(x[0])), float),
        (compiled(lambda x: x[0] * 0.1), np.float32),
        (vectorised(lambda x: x[0]), float),
    ],
)
def test_what_python_might_round_differently_is_not_interpreted(loop, dtype):
    with pytest.raises(NeedsCompiling):
        Interpreter().run(loop, (np.ones(3, dtype),))


@compiled
def arrays_after_waiting(flags):
    flags[0] = 1
    while flags[1] == 0:
        np.random.random()  # noqa: NPY002  (a call makes the loop read the flag again)
    return np.zeros(2), np.ones(2)


@compiled
def wait(flags):
    flags[0] = 1
    while flags[1] < 2:
        pass


@pytest.mark.parametrize(
    ("loop", "interpreter"), [(arrays_after_waiting, None), (wait, Interpreter())]
)
def test_ctrl_c_inside_a_loop_is_a_keyboard_interrupt(loop, interpreter, monkeypatch):
    def interrupt():
        while not flags[0]:
            pass
        os.kill(os.getpid(), signal.SIGINT)
        flags[1] = 1

    monkeypatch.setattr(CompiledFunction, "interpreter", interpreter)
    flags = np.zeros(2)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            loop(flags)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


INTERRUPTED_IMPORT = """
import signal, sys
import numpy as np
from bayesnet_mlc.network.forms import linear_logits
from bayesnet_mlc._compiled import stop_interpreting

def press_once(event, details):
    if event == "import" and details[0] == "numba.np.ufunc" and not pressed:
        pressed.append(True)
        signal.raise_signal(signal.SIGINT)

pressed = []
sys.addaudithook(press_once)
stop_interpreting()
for attempt in range(2):
    try:
        print(linear_logits(np.ones((1, 2)), np.ones((2, 1)), 0.0).item())
    except KeyboardInterrupt:
        print("interrupted")
print(hasattr(sys.modules["numba"], "core"))  # A second import of the package would lack it.
"""


def test_ctrl_c_while_numba_loads_leaves_it_usable():
    command = [sys.executable, "-c", INTERRUPTED_IMPORT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["interrupted", "2.0", "True"], done.stderr
