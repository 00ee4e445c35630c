"""Missed objects and ghosts, by hand and against SciPy's matching."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from toy_tasks import Shifts, batch

from commzoo.envs.truth import ScoredWorlds, as_shares
from commzoo.jobs.evaluate import evaluate


def counts(truth, sensed, known):
    """Of one agent that knows these places, while its team senses the objects `sensed`. The radius is 0.1."""
    worlds = batch("Track-v0", 1, n_agents=1, n_targets=len(truth), sense_range=0.4, noise=0)
    view = worlds.reset(0)
    view.state[0, 4:-1].reshape(-1, 6)[:, :2] = truth
    rows = np.reshape([(0, 0), *known], (1, 1, -1, 2))
    obs = {"objects": rows, "mask": np.arange(rows.shape[2])[None, None] > 0}
    view = view._replace(obs=obs, ids=np.int32([[[*sensed, -1]]]))
    return [each.item() for each in ScoredWorlds(worlds).counts(view).values()]


@pytest.mark.parametrize(
    ("known", "missed", "ghosts"),
    [
        ([], 2, 0),
        ([(0, 0), (0.15, 0)], 0, 0),
        ([(0.07, 0)], 1, 0),  # one known object cannot stand for two
        ([(0.07, 0), (-0.05, 0)], 0, 0),  # nearest first would pair only one
        ([(0, 0), (0, 0), (0.15, 0)], 0, 1),
        ([(0, 0.11), (0.15, 0)], 1, 1),
        ([(0.9, 0.9)], 2, 0),  # remembered rightly, though nobody senses it now
    ],
)
def test_counts_by_hand(known, missed, ghosts):
    assert counts([(0, 0), (0.15, 0), (0.9, 0.9)], [0, 1], known) == [2, missed, ghosts]


@pytest.mark.parametrize("seed", range(20))
def test_crowds_get_the_largest_matching(seed):
    truth, known = np.random.default_rng(seed).uniform(0, 0.5, (2, 25, 2)).astype(np.float32)
    near = np.linalg.norm(known[:, None] - truth, axis=-1) <= 0.1
    sensed, every = (
        (maximum_bipartite_matching(csr_array(each)) >= 0).sum() for each in (near[:, :18], near)
    )
    assert counts(truth, range(18), known) == [18, 18 - sensed, 25 - every]


def test_absent_agents_do_not_count():
    worlds = ScoredWorlds(batch(Shifts, 1))
    worlds.reset(0)
    worlds.step([[1, 1, 1]])
    info = worlds.step([[2, 2, 2]]).final.info
    assert info["sensed_by_team"].tolist() == [[0, 2, 2]] and not info["missed"].any()


def test_a_team_that_senses_nothing_has_no_shares():
    assert as_shares({"sensed_by_team": 0, "missed": 0, "ghosts": 0, "dropped": 1}) == {"dropped": 1}


def test_eval_finds_what_silence_misses_and_what_false_alarms_add():
    def shares(env_options=(), **options):
        env_options = {"max_cycles": 5, "radio_range": 3.0, **dict(env_options)}
        found = evaluate("track", episodes=8, env_options=env_options, progress=False, **options)
        return found["missed"], found["ghosts"]

    assert shares(comms="ideal") == (0, 0)
    talking, mute, alarmed = shares(), shares(messages="mute"), shares({"false_alarms": 1.0}, messages="mute")
    assert talking[0] < 0.01 and mute[0] > 0.6 and mute[1] < 0.01
    assert 0.05 < alarmed[1] < 0.2  # under one alarm for each agent, beside about eight targets
