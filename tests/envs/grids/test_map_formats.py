import json

import numpy as np
import pytest
from plain_mazes import moves_from

import commzoo
from commzoo.cli import main
from commzoo.envs.grids.layout import FREE, WALL, Layout, as_text
from commzoo.envs.mazes.env import MazeEnv
from commzoo.errors import UsageError
from commzoo.jobs.rpi import rpi

MOVINGAI = "type octile\nheight 3\nwidth 5\nmap\n@OTW.\n.GS..\n.@@@.\n"
MEANT = "####.\n.....\n.###.\n"  # MovingAI's G is ground, not a goal
COLLECTION = "hall: |-\n  ...\n  ...\n007: |-\n  #.a\n  A.#\n"


@pytest.mark.parametrize(
    "text",
    [
        MOVINGAI,
        "\ufeff" + MOVINGAI.replace("\n", " \r\n\r\n"),
        MOVINGAI.upper(),
        MOVINGAI.lower(),
        MOVINGAI.replace("height 3\nwidth 5", "width\t5\nheight  3"),
        MOVINGAI.removeprefix("type octile\n").rstrip(),
    ],
)
def test_a_movingai_map_reads_however_it_was_saved(text, tmp_path):
    (tmp_path / "small.map").write_bytes(text.encode())
    assert Layout.read(tmp_path / "small.map").text == MEANT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MOVINGAI.replace("height 3", "height 4"), "says height 4, but the map's height is 3"),
        (MOVINGAI.replace("width 5", "width 4"), "says width 4, but the map's width is 5"),
        (MOVINGAI.replace("width 5", "width five"), "needs a line such as 'width 32'"),
        (MOVINGAI.replace("map\n", ""), "ends with the line 'map'"),
        (MOVINGAI.partition("@")[0], "the map's height is 0"),
        (MOVINGAI.replace(".GS..", ".GS."), "row 6, column 5: this row is 4 wide"),
        (MOVINGAI.replace("S", "#"), "row 6, column 3: unknown symbol '#'; a MovingAI map"),
        ("@@@\n@..\n", "keep a MovingAI map's header"),
        ("#$~\n...\n", r"unknown symbol '\$'"),
        ("#@.\n.XG\n", "unknown symbol '@'"),
    ],
)
def test_a_damaged_or_ambiguous_map_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        Layout(text)


@pytest.mark.parametrize(("text", "meant"), [("@!#\n.$$\n", "..#\n.GG\n"), ("ax#\nA.X\n", "..#\nG.G\n")])
def test_pogemas_targets_are_goals_and_its_starts_are_floor(text, meant):
    assert Layout(text).text == meant


def test_a_map_is_picked_from_a_collection_by_its_name(tmp_path):
    (tmp_path / "maps.yaml").write_bytes(("\ufeff" + COLLECTION).replace("\n", "\r\n").encode())
    assert Layout.read(f"{tmp_path}/maps.yaml:007").text == "#..\nG.#\n"
    (tmp_path / "one.YML").write_text("hall: |-\n  #..\n  ...\n")
    assert Layout.read(tmp_path / "one.YML").text == "#..\n...\n"


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (COLLECTION, "", "holds 2 maps; .* ':hall'"),
        (COLLECTION, ":hal", "no map 'hal'; the nearest name is 'hall'"),
        ("a: [", "", "not valid YAML"),
        pytest.param("[" * 2000, "", "not valid YAML", id="deep"),
        ("a: !!python/object/apply:builtins.str ['..']", "", "gives each map as"),
        ("", "", "gives each map as"),
    ],
)
def test_a_bad_collection_is_named(content, name, message, tmp_path):
    (tmp_path / "maps.yaml").write_text(content)
    with pytest.raises(UsageError, match=message):
        Layout.read(f"{tmp_path}/maps.yaml{name}")


@pytest.mark.parametrize("seed", range(10))
def test_pockets_become_wall_and_the_largest_region_stays(seed):
    cells = np.where(np.random.default_rng(seed).random((12, 15)) < 0.4, WALL, FREE)
    cells = np.pad(cells, 1, constant_values=WALL)
    regions = [set(moves_from(cells, tuple(cell))) for cell in np.argwhere(cells == FREE)]
    kept = set(map(tuple, np.argwhere(Layout(as_text(cells)).cells == FREE)))
    assert kept in regions
    assert len(kept) == max(map(len, regions)) < (cells == FREE).sum()


def test_of_two_equal_regions_the_one_with_the_goal_stays():
    assert Layout("..#.G\n").text == Layout("..#..\n", goal=(0, 4)).text == "###.G\n"


def test_a_team_never_starts_in_a_pocket():
    with_pocket, without = (
        commzoo.make("MazeSearch-v0", n_agents=30, layout=text) for text in ("...#.\n...##\n", "...##\n" * 2)
    )
    np.testing.assert_equal(with_pocket.reset(seed=0)[0], without.reset(seed=0)[0])


def test_the_goal_option_replaces_the_mazes_goals():
    maze = MazeEnv("G.#G\n..##\n", goal=(1, 0)).maze
    assert maze.places[maze.goals].tolist() == [[1, 0]]
    assert len(maze.places) == 4


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ((0, 2), "is a wall; the nearest cell that would do is 0 1"),
        ((0, 3), "is walled off .* would do is 0 1"),
        ((2, 0), "rows are 0 to 1 and whose columns are 0 to 3"),
        ((-1, 0), "outside the layout"),
        ((1,), "a row and a column"),
        ((0.5, 1), "whole number"),
    ],
)
def test_a_bad_goal_is_named(goal, message):
    with pytest.raises(UsageError, match=message):
        MazeEnv("..#.\n..##\n", goal=goal)


def test_rpi_solves_a_movingai_map_and_resumes_without_its_file(tmp_path, capsys):
    file, out = tmp_path / "small.map", tmp_path / "run"
    file.write_text(MOVINGAI)
    assert main(["rpi", "--maze", str(file), "--goal", "2", "0", "--out", str(out), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["mean_steps"] == pytest.approx((1 + 2 + 3 + 4 + 5 + 6 + 6) / 7 / 0.9)
    file.unlink()
    (out / "result.json").unlink()
    assert rpi(resume=out) == result
