"""Envs in worker processes, however those are started."""

import multiprocessing
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from toy_tasks import assert_same

import commzoo
from commzoo import comms

pytestmark = [
    pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()),
    pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning"),
]


def played(envs, actions):
    try:
        return [envs.reset(seed=0), envs.step(actions)]
    finally:
        envs.close()


@pytest.mark.parametrize("env_id", ["commzoo/Forage-v0", "commzoo/FourRoom-v0"])
def test_gymnasium_workers_play_as_local_envs(method, env_id):
    makers = [partial(gymnasium.make, f"commzoo:{env_id}")]
    expected = played(SyncVectorEnv(makers), [1])
    assert_same(played(AsyncVectorEnv(makers, context=method), [1]), expected)
    assert_same(played(gymnasium.make_vec(env_id, 1, "async", {"context": method}), [1]), expected)


def test_the_workers_of_a_script_know_the_plain_id(method, tmp_path):
    (tmp_path / "script.py").write_text(
        "import commzoo, gymnasium\n"
        "if __name__ == '__main__':\n"
        "    makers = [lambda: gymnasium.make('commzoo/Forage-v0')]\n"
        f"    envs = gymnasium.vector.AsyncVectorEnv(makers, context={method!r})\n"
        "    print(envs.reset(seed=0)[0]['self'][0].tolist())\n"
        "    envs.close()\n"
    )
    expected = gymnasium.make("commzoo/Forage-v0").reset(seed=0)[0]["self"].tolist()
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == f"{expected}\n"


def test_envs_that_are_under_way_go_on_in_a_worker(method):
    talking = partial(comms.wrap, scheme="pisa-96", memory=2, channel={"loss": 0.2, "delay": 1})
    by_agent, by_row = {f"agent_{k}": k for k in range(6)}, np.arange(6)
    with multiprocessing.get_context(method).Pool(1) as pool:
        for wrap in (lambda env: env, talking):
            for env, actions in [
                (wrap(commzoo.make("Forage-v0", n_agents=6)), by_agent),
                (wrap(commzoo.make_batch("Forage-v0", 1, n_agents=6)), by_row[None]),
                (commzoo.as_vector(wrap(commzoo.make_batch("Forage-v0", 1, n_agents=6))), by_row),
                (commzoo.as_single(wrap(commzoo.make_batch("Forage-v0", 1, n_agents=6))), 1),
            ]:
                env.reset(seed=0), env.step(actions)
                there = pool.apply_async(env.step, (actions,)).get(120)
                assert_same(there, env.step(actions), tolerance=1e-4)
