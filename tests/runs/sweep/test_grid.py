"""The runs that a grid stands for, and their names."""

from commzoo.runs.sweep.grid import cells


def test_a_grid_gives_every_combination_a_stable_name():
    base, grid = (
        {"channel": {"delay": 1}},
        {"seed": [0, 1], "channel": {"loss": [0.5]}, "env": ["A", "x/B", "x:B"]},
    )
    found = cells(base, grid)
    assert len(found) == 6 and not any("/" in name or ":" in name for name in found)
    assert found["env=A,channel.loss=0.5,seed=1"] == {
        "seed": 1,
        "env": "A",
        "channel": {"delay": 1, "loss": 0.5},
    }
    assert [options["seed"] for options in found.values()] == [0, 0, 0, 1, 1, 1]
    assert cells({"channel.delay": 1}, grid) == found
    assert cells(base, {"env": ["x:B"], "channel.loss": 0.5, "seed": [1, 1]}).items() < found.items()


def test_cases_are_axes_of_named_sets_of_options():
    teams = {"usual": {}, "quiet": {"rounds": 0, "ppo": {"clip": 0.1}}}
    found = cells({"rounds": 2, "ppo": {"hidden": 8}}, {"seed": [1]}, {"team": teams})
    assert found == {
        "team=usual,seed=1": {"rounds": 2, "ppo": {"hidden": 8}, "seed": 1},
        "team=quiet,seed=1": {"rounds": 0, "ppo": {"hidden": 8, "clip": 0.1}, "seed": 1},
    }
