import numpy as np
import pytest

from commzoo.envs.grids.layout import FREE, GOAL, HARD, PENALTY, WALL, Layout
from commzoo.envs.grids.map_formats import MAX_SIDE
from commzoo.errors import UsageError

CLEAN = "#####\n#.~G#\n#X..#\n#####\n"


def test_symbols_become_cells_with_the_first_row_on_top():
    cells = Layout(CLEAN).cells
    assert cells.tolist() == [
        [WALL] * 5,
        [WALL, FREE, HARD, GOAL, WALL],
        [WALL, PENALTY, FREE, FREE, WALL],
        [WALL] * 5,
    ]
    with pytest.raises(ValueError, match="read-only"):
        cells[1, 1] = WALL


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("G#", "G# \t\xa0"),
        "\n \n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.lower(),
        CLEAN.rstrip(),
        "".join("    " + row for row in CLEAN.splitlines(keepends=True)),
    ],
)
def test_an_untidy_file_reads_as_a_clean_one(text, tmp_path):
    (tmp_path / "maze.txt").write_bytes(text.encode())
    layout = Layout.read(tmp_path / "maze.txt")
    assert layout == Layout.read(CLEAN)
    assert layout.text == CLEAN
    assert np.array_equal(layout.cells, Layout(CLEAN).cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("####\n#..#\n#.#\n####", "row 3, column 4: this row is 3 wide, and others are 4"),
        ("#####\n#..#\n####", "row 1, column 5: this row is 5 wide"),
        ("####\n#.o#\n####", "row 2, column 3: unknown symbol 'o'"),
        ("####\n ..#\n####", "row 2, column 1: unknown symbol ' '"),
        ("\n\n  ####\n  #.é#\n", "row 4, column 5: unknown symbol 'é'"),
        ("######\n#G#..#\n######", "row 2, column 2: this goal is walled off"),
        ("\n ..#\n\n ##G", "row 4, column 4: this goal is walled off"),
        ("##\n##", "all wall"),
        (" \n\n", "empty"),
        pytest.param("." * (MAX_SIDE + 1), "1 x 2,049 cells; the limit is 2,048 x 2,048", id="wide"),
        pytest.param(".\n" * (MAX_SIDE + 1), "2,049 x 1 cells", id="tall"),
    ],
)
def test_a_fault_is_named_with_its_place_in_the_text(text, message):
    with pytest.raises(UsageError, match=message):
        Layout(text)


def test_the_largest_layout_is_read_with_windows_line_ends(tmp_path):
    (tmp_path / "large.txt").write_bytes((b"." * MAX_SIDE + b" \r\n") * MAX_SIDE)
    assert Layout.read(str(tmp_path / "large.txt")).cells.shape == (MAX_SIDE, MAX_SIDE)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot read layout .*maze.txt"),
        (CLEAN.encode("utf-16"), "maze.txt: not UTF-8"),
        (b"#?#", "maze.txt: row 1, column 2"),
        pytest.param(b"\n" * 9_000_000, "maze.txt: too large", id="huge"),
    ],
)
def test_a_bad_file_is_named(data, message, tmp_path):
    if data:
        (tmp_path / "maze.txt").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        Layout.read(tmp_path / "maze.txt")
