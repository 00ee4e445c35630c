"""`render_mode="human"`, on a virtual display where Xvfb is installed."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from toy_tasks import Counter, batch

import commzoo
from commzoo.errors import UsageError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")

# In a process of its own, because Xlib ends any process that outlives its server.
WATCH = """
import pickle, numpy as np, commzoo
from PIL import ImageGrab

def shown(picture):
    return np.array_equal(np.asarray(ImageGrab.grab((0, 0, *picture.shape[1::-1]))), picture)

env, twin = (commzoo.make("Forage-v0", render_mode=mode) for mode in ("human", "rgb_array"))
for each in (env, twin):
    each.reset(seed=0)
    each.step(dict.fromkeys(each.agents, 1))
assert env.render() is None and "human" in env.metadata["render_modes"]
assert shown(twin.render())
pickle.dumps(env)
env.close(), env.close()
assert not shown(twin.render())
"""


def test_without_a_display_the_error_says_what_to_do(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(UsageError, match=r"needs a display.*rgb_array"):
        commzoo.make("Forage-v0", render_mode="human")
    assert commzoo.make("Forage-v0").metadata["render_modes"] == ["rgb_array", "rgb_array_list"]


def test_a_display_that_cannot_be_opened(monkeypatch):
    monkeypatch.setenv("DISPLAY", "not a display")
    with pytest.raises(UsageError, match="rgb_array"):
        commzoo.make("Forage-v0", render_mode="human").reset()


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_the_window_shows_the_picture():
    pytest.importorskip("tkinter")
    subprocess.run(["xvfb-run", "-a", "-s", "-screen 0 640x480x24", sys.executable, "-c", WATCH], check=True)


def test_each_agent_of_a_vector_env_gets_its_own_world():
    env = commzoo.as_vector(batch(Counter, 2), render_mode="rgb_array")
    env.reset(seed=0)
    frames = env.render()
    assert [np.array_equal(frame, frames[0]) for frame in frames] == [True] * 3 + [False] * 3
