"""Compiled code is never stale, and every index that a user's rules lead to is checked."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import pytest
from gymnasium import spaces
from numba.experimental import jitclass
from numba.extending import overload, overload_method, register_jitable
from toy_tasks import Counter, batch

import commzoo
from commzoo.envs import motion
from commzoo.envs.cells import gap_squared
from commzoo.envs.engine import jit
from commzoo.envs.engine.fingerprint import fingerprint
from commzoo.envs.tasks.forage import Forage
from commzoo.errors import UsageError

HEAD = """
import collections, dataclasses, operator, numba, numpy as np
from numba import types
from numba.experimental import jitclass
from numba.extending import intrinsic, overload, overload_method, register_jitable
"""
# Each defines `helper`, and has one place, marked with its two versions, that changes what it gives.
HELPERS = {
    "overload": "def helper(x): pass\n@overload(helper)\ndef _(x): return lambda x: x + <1|2>",
    "overload's settings": """
Settings = dataclasses.make_dataclass("Settings", ["gains"])
SETTINGS = Settings({"food": [<1|2>]})
def helper(x): pass
@overload(helper)
def _(x):
    gain = SETTINGS.gains["food"][0]
    return lambda x: x + gain""",
    "method": """
@overload_method(types.Integer, "grown")
def _(x): return lambda x: x + <1|2>
@numba.njit
def helper(x): return x.grown()""",
    "operator": """
@overload(operator.matmul)
def _(a, b): return (lambda a, b: a + <1|2>) if isinstance(a, types.Integer) else None
@numba.njit
def helper(x): return x @ x""",
    "jitable": "@register_jitable\ndef helper(x): return x + <1|2>",
    "intrinsic": """
@intrinsic
def helper(typing, x): return x(x), lambda context, builder, signature, a: builder.<add|mul>(a[0], a[0])""",
    "jitclass method": """
@jitclass([])
class Prize:
    def __init__(self): pass
    def of(self, x): return x + <1|2>
@numba.njit
def helper(x): return Prize().of(x)""",
    "jitclass field": """
@jitclass([("x", numba.<int8|int16>)])
class Prize:
    def __init__(self, x): self.x = x
@numba.njit
def helper(x): return Prize(x).x""",
    "signature": "@numba.njit('<int8|int16>(int64)')\ndef helper(x): return x",
    "locals": "@numba.njit(locals={'y': numba.<int8|int16>})\ndef helper(x):\n    y = x\n    return y",
    "vectorize": "@numba.vectorize(['<int8|int16>(int64)'])\ndef helper(x): return x",
    "dtype": "KIND = np.dtype('<int8|int16>')\n@numba.njit\ndef helper(x): return np.full(1, x, KIND)[0]",
    "Numba type": "KIND = numba.<int8|int16>\n@numba.njit\ndef helper(x): return KIND(x)",
    "tuple's fields": """
Pair = collections.namedtuple("Pair", "<a b|b a>")
@numba.njit
def helper(x): return Pair(x, 0).b""",
    "parameter names": """
@numba.njit
def first(<a, b|b, a>): return <a|b>
@numba.njit
def helper(x): return first(a=x, b=0)""",
}


def versions(source):
    """`source` with the first of each <first|second>, and with the second."""
    return [re.sub(r"<(.+?)\|(.+?)>", rf"\{side}", source) for side in (1, 2)]


def run(folder, code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment | variables, text=True)


def test_no_edit_to_a_helper_in_another_file_meets_stale_code(tmp_path):
    for index in range(len(HELPERS)):
        (tmp_path / f"caller_{index}.py").write_text(
            f"from commzoo.envs.engine.jit import njit\nfrom helper_{index} import helper\n"
            "@njit(cache=True)\ndef call(x): return helper(x)"
        )

    def results(version):
        for index, source in enumerate(HELPERS.values()):
            (tmp_path / f"helper_{index}.py").write_text(HEAD + versions(source)[version])
        code = f"""
for index in range({len(HELPERS)}):
    call = __import__(f"caller_{{index}}").call
    print(call(300), len(call.stats.cache_hits))
"""
        return dict(zip(HELPERS, map(str.split, run(tmp_path, code).splitlines()), strict=True))

    first, second, again = results(0), results(1), results(0)
    assert [name for name in HELPERS if first[name][0] == second[name][0]] == []
    assert again == {name: [value, "1"] for name, (value, _) in first.items()}


@pytest.mark.parametrize("name", HELPERS)
def test_each_edit_changes_the_fingerprint_by_itself(tmp_path, name, monkeypatch):
    registry = numba.core.typing.templates.builtin_registry

    def of(source):
        with monkeypatch.context() as patch:  # so that Numba forgets the file's overloads again
            for part in ("functions", "attributes", "globals"):
                patch.setattr(registry, part, [])
            (tmp_path / "helper.py").write_text(HEAD + source)
            return fingerprint(runpy.run_path(tmp_path / "helper.py")["helper"])

    first, second = versions(HELPERS[name])
    assert of(first) == of("\n" + first) != of(second)


def test_an_edit_to_the_package_reaches_its_callers_in_other_files(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "shipped")
    package = shutil.copytree(Path(commzoo.__file__).parent, tmp_path / "commzoo", ignore=ignored)
    (package / "comms" / "__init__.py").write_text("")  # it imports torch, which is slow
    code = """
from commzoo.comms.kernels import simd
from commzoo.comms.network import channel
from commzoo.envs.engine.fingerprint import fingerprint
from commzoo.envs.engine.kernel import kernel_for
from commzoo.envs.engine.sizes import Sizes
from commzoo.envs.tasks.rescue import Rescue
loop = kernel_for(Rescue, Sizes(16, 6), False)
print(*map(fingerprint, [channel._arrives, loop, lambda a: simd.load(a, (0,), 8)]))
"""
    before = run(tmp_path, code).split()
    assert run(tmp_path, code).split() == before
    for file, old, new in [
        ("envs/rng.py", "uint64(27)", "uint64(28)"),
        ("envs/grids/sight.py", "// 1024", "// 512"),
        ("comms/kernels/simd.py", "ir.FloatType()", "ir.DoubleType()"),
    ]:
        (package / file).write_text((package / file).read_text().replace(old, new))
    assert not set(run(tmp_path, code).split()) & set(before)


def test_a_recursive_helper_runs_again_in_a_later_process(tmp_path):
    (tmp_path / "deep.py").write_text("""
from commzoo.envs.engine.jit import njit

@njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

@njit(cache=True)
def rule(n):
    return fibonacci(n)
""")
    assert [run(tmp_path, "import deep; print(deep.rule(10))").strip() for _ in range(2)] == ["55"] * 2


def adding(step):
    return jit.njit(lambda x: x + step, cache=True)


def test_a_damaged_file_is_replaced_and_old_versions_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "KEPT_VERSIONS", 2)
    assert adding(1)(1) == 2
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:-9])
    mended, loaded = adding(1), adding(1)
    assert mended(1) == loaded(1) == 2 and not mended.stats.cache_hits and loaded.stats.cache_hits
    assert [adding(step)(1) for step in (2, 3)] == [3, 4] and len([*tmp_path.rglob("*.nbc")]) == 2


@numba.njit
def plain(row, index):
    return row[index]


@numba.njit("float32(float32[::1], int64)")
def declared(row, index):
    return row[index]


@numba.njit
def recursive(row, index, depth):
    return row[index] if depth == 0 else recursive(row, index, depth - 1)


@register_jitable
def jitable(row, index):
    return plain(row, index)


def overloaded(row, index):
    raise NotImplementedError


@overload(overloaded)
@overload_method(numba.types.Array, "entry")
def _entry(row, index):
    return lambda row, index: row[index]


@jitclass([("row", numba.float32[::1])])
class Holder:
    def __init__(self, row):
        self.row = row

    def at(self, index):
        return self.row[index]


@dataclass(frozen=True, kw_only=True)
class Careless(Counter):
    """Agent 0's action chooses a helper, and agent 1's is how far past the last entry it reaches."""

    def action_space(self):
        return spaces.Discrete(16)

    def step(self, world, actions, reward):
        way, row, beyond = actions[0, 0], world.objects[0], int(actions[1, 0])
        index = len(row) - 1 + beyond
        if way == 0:
            motion.scatter(self, world.rng, world.objects, 1 + beyond)
            world.objects[1] = 0
        elif way == 1:
            reward[0] = gap_squared(world.agents, 0, world.objects, 1 + beyond)
        elif way == 2:
            reward[0] = plain(row, index)
        elif way == 3:
            reward[0] = declared(row, index)
        elif way == 4:
            reward[0] = recursive(row, index, 2)
        elif way == 5:
            reward[0] = jitable(row, index)
        elif way == 6:
            reward[0] = overloaded(row, index)
        elif way == 7:
            reward[0] = row.entry(index)
        elif way == 8:
            reward[0] = Holder(row).at(index)
        elif way == 9:
            reward[0] = row.flat[index]
        elif way == 10:
            world.objects.flat[world.objects.size - 1 + beyond] = 0
        elif way == 11:
            reward[0] = row[np.array([index])][0]
        elif way == 12:
            row[np.array([index])] = 0
        elif way == 13:
            reward[0] = world.objects[np.array([1 + beyond]), 0][0]
        else:
            reward[0] = world.objects[1 + beyond, np.array([0])][0]
        return False


@pytest.fixture
def as_users_run(monkeypatch):
    """The tests check every index everywhere, which would hide a helper that is left out."""
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", None)
    monkeypatch.delenv("NUMBA_BOUNDSCHECK", raising=False)


@pytest.mark.usefixtures("as_users_run")
@pytest.mark.parametrize("way", range(15))
def test_an_index_is_checked_in_all_that_a_rule_calls(way):
    row = np.zeros(6, np.float32)
    assert plain(row, 0) == Holder(row).at(0) == 0  # so they are compiled already, without checks
    worlds = batch(Careless, 2)
    worlds.reset(0)
    worlds.step([[way, 0, 0]] * 2)
    with pytest.raises(UsageError, match="Careless used an index outside its array"):
        worlds.step([[way, 1, 0], [way, 0, 0]])


class Narrow(Forage):
    frame = Counter.frame

    def agent_bounds(self):  # leaves out the column in which Forage keeps an agent's kind
        return [-9] * 4, [9] * 4


@pytest.mark.usefixtures("as_users_run")
def test_inherited_rules_are_checked_too():
    with pytest.raises(UsageError, match="Narrow used an index outside its array"):
        batch(Narrow, 8).reset(0)


def test_the_tests_run_our_own_tasks_with_checks():
    worlds = batch("Forage-v0", 2)
    worlds.reset(0)
    worlds._stored[0]["n_agents"] += 1
    with pytest.raises(UsageError, match="Forage used an index outside its array"):
        worlds.reset(0)
