"""The compile cache serves only code that is right, and never stops a run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HEAD = "from irlx.compiled.jit import inline, kernel\n"
HELPER = HEAD + "@inline\ndef helper():\n    return {}\n"
SHAPE = """
from typing import NamedTuple
from numba import types
from numba.extending import overload_method
from small.other import helper
class Shape(NamedTuple):
    side: int
    angle: float
@overload_method(types.BaseNamedTuple, "area")
def _area(self):
    return lambda self: self.side * helper()
"""
MODULES = {
    "helper": HELPER.format(1),
    "other": HELPER.format(10),
    "middle": "from . import (  # (a comment)\n    helper as inner,\n)\nhelper = inner.helper\n",
    "caller": HEAD + "from small.middle import helper\n@kernel\ndef call():\n    return helper()\n",
    "generic": HEAD + "@kernel\ndef measure(pair):\n    return pair[0].area()\n",
    "shape": SHAPE,
}
SCRIPT = """
from small.caller import call
from small.generic import measure
from small.shape import Shape
{}
print(call(), len(call.stats.cache_hits), measure((Shape(2, 0.0), 0)), len(measure.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    """Returns each kernel's answer, and whether it came from the cache."""
    (tmp_path / "small").mkdir()
    for name, source in MODULES.items():
        (tmp_path / f"small/{name}.py").write_text(source)

    def run(before="", **env):
        env |= {"IRLX_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, "-Bc", SCRIPT.format(before)]
        words = subprocess.check_output(command, cwd=tmp_path, env=os.environ | env).split()
        return tuple(zip(map(int, words[::2]), [word == b"1" for word in words[1::2]], strict=True))

    return run


def test_an_edit_recompiles_only_the_kernels_that_it_can_reach(run, tmp_path):
    edit_after_import = f"open('small/helper.py', 'w').write({HELPER.format(2)!r})"
    assert run(edit_after_import) == ((1, False), (20, False))
    assert run() == ((2, False), (20, True))
    (tmp_path / "small/other.py").write_text(HELPER.format(30))  # reached through the argument's class
    assert run() == ((2, True), (60, False))


def test_damaged_files_are_compiled_afresh_and_replaced(run, tmp_path):
    run()
    first, second = tmp_path.glob("cache/*/*")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-100])
    assert run() == ((1, False), (20, False))
    assert run() == ((1, True), (20, True))


def test_a_disk_that_takes_no_more_stops_nothing(run, tmp_path):
    pytest.importorskip("resource")
    assert run("from resource import *; setrlimit(RLIMIT_FSIZE, (100, 100))") == ((1, False), (20, False))
    assert not list(tmp_path.glob("cache/*/*"))


def test_each_kind_of_processor_has_its_own_folder(run, tmp_path):
    run()
    assert run(NUMBA_CPU_NAME="generic") == ((1, False), (20, False))
    assert len(list(tmp_path.glob("cache/*"))) == 2


BRANCHES = """
@kernel
def halve(x: float) -> float:
    if x < 0:
        raise ValueError("negative")
    return x / 2
@kernel
def broken(x: float) -> float:
    return x.no_such_field
@kernel
def choose(x: float) -> float:
    return broken(x) if x > 100 else halve(x) + halve(2.0)
"""
LAZY = """
import time
import numba, pytest
from irlx.compiled.link import running_time
from small.branches import choose, halve
assert choose(4.0) == 3 and len(halve.unwrapped.signatures) == 1
assert time.process_time() > running_time()
pytest.raises(ValueError, choose, -1.0).match("negative")
pytest.raises(numba.TypingError, choose, 101.0).match("no_such_field")
assert choose(6.0) == 4 and len(choose.stats.cache_hits) == len(halve.unwrapped.stats.cache_hits) == {}
"""


def test_a_kernel_is_compiled_only_once_it_is_reached_and_its_errors_pass_up(run, tmp_path):
    (tmp_path / "small/branches.py").write_text(HEAD + BRANCHES)
    for hits in (0, 1):
        run(LAZY.format(hits))
