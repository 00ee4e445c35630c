import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "scripted_teams.py"))


@pytest.mark.parametrize(
    ("env_id", "episodes"), [("Track-v0", 384), ("MazeSearch-v0", 64), ("Rescue-v0", 128)]
)
def test_messages_and_relaying_matter_at_default_settings(env_id, episodes, capsys):
    SCRIPT["main"](SCRIPT["Settings"](envs=(env_id,), episodes=episodes))
    table = dict(line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:])
    assert float(table["gain in return"].rstrip("x")) >= 2
    assert float(table["share of ideal score"].rstrip("%")) >= 90
    assert float(table["gain in objects"].rstrip("x")) >= 1.3
