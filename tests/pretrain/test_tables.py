"""Tables of detections, as people save them."""

from pathlib import Path

import numpy as np
import pytest

from commzoo import comms
from commzoo.errors import UsageError
from commzoo.pretrain.data import from_table
from commzoo.pretrain.tables import read_frames

FRAMES = [[[1.5, -2], [3, 4.25]], [[5, 6]], [], [[7, 0.125]]]
CLEAN = "frame,x,y\n0,1.5,-2\n0,3,4.25\n1,5,6\n3,7,0.125\n"
ROWS = CLEAN.partition("\n")[2]


def read(folder, content, columns=None):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    frames = read_frames(path, columns)
    assert all(frame.dtype == np.float64 and frame.ndim == 2 for frame in frames)
    return [frame.tolist() for frame in frames]


def stamped(*stamps):
    return "{0},1.5,-2\n{0},3,4.25\n{1},5,6\n{2},7,0.125".format(*stamps)


SAVED = {
    "clean": CLEAN,
    "no header": ROWS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": " " + CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": ROWS.replace(",", " ").replace(".", ","),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "latin title": ("Caf\xe9, camera 2\n,,\n" + CLEAN).encode("cp1252"),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "comments": "# 4 3\n" + CLEAN.replace("6\n", "6  # late\n\n% 2,0,0\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "joined files": CLEAN.replace("6\n", "6\nframe,x,y\n"),
    "a row for the empty frame": CLEAN + "2,,\n",
    "unsorted": "3,7,0.125\n0,1.5,-2\n1,5,6\n0,3,4.25\n",
    "row numbers": ",frame,x,y\n" + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.split())),
    "frame last": "x,y,Frame\n1.5,-2,0\n3,4.25,0\n5,6,1\n7,0.125,3",
    "tens": stamped(780.0, 790.0, 810.0),
    "seconds": stamped(0.033, 0.067, 0.133),
    "milliseconds": stamped(1700000000033, 1700000000067, 1700000000134),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_frames(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == FRAMES


def test_columns_are_chosen_by_name_or_place_and_the_others_may_hold_anything(tmp_path):
    table = "# frame who X y\n0 ann 1 2\n1 bob 3 4\n"
    for columns in [3, 2], ["3", "2"], ["Y", "x"]:
        assert read(tmp_path, table, columns) == [[[2, 1]], [[4, 3]]]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("frame,x,y\n", None, "no row of numbers"),
        ("0\n1\n", None, "at least one for the object"),
        (ROWS + "4,1\n", None, "line 5 has 2 columns, not 3"),
        (CLEAN + "4,#DIV/0!,1\n", None, "line 6: '#DIV/0!' is not a number"),
        ("frame,x,y\n0,1,\n1,1,\n", None, "line 2: '' is not a number"),
        (CLEAN + "4,,1\n", None, "line 6: '' is not a number"),
        (CLEAN + "4,nan,1\n", None, "line 6: 'nan' is not a number"),
        ("frame,x,y\n0,NA,NA\n" + ROWS, None, "line 2: 'NA' is not a number"),
        ("0\t1,250\n1\t2,500\n", None, "line 1: 1,250 may be thousands"),
        ("0,1\n1,1\n2000000,1\n", None, "the limit is 1,000,000"),
        (stamped(0, 0.4, 1.02), None, "not evenly spaced"),
        (b"\x89PNG\0\0\0\1", None, "not text"),
        (CLEAN, ["z"], "unknown column 'z'"),
        (ROWS, ["x"], "no header"),
        (CLEAN, [3], "no column 3, only 0 to 2"),
        (CLEAN, [0, 1], "from the frame's"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, content, columns, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content, columns)


def test_pretraining_holds_out_the_last_frames(commzoo_command):
    rows = [(10 * t, person, t, person**2) for t in range(40) for person in range(3)]
    np.savetxt("walk.txt", rows[::-1])
    data, rng = from_table(Path("walk.txt"), None, [2, 3]), np.random.default_rng(0)
    assert set(data.source(rng, 999)[0][..., 0].flat) == set(range(36))
    assert set(data.held_out(rng, 999)[0][..., 0].flat) == {36, 37, 38, 39}
    commzoo_command("pretrain --data walk.txt --columns 2 3 --codec pca --steps 5 --out walk")
    scheme = comms.load("walk")
    assert (scheme.codec.width, scheme.codec.capacity) == (2, 3) and "--columns 2 3" in scheme.card["command"]
    assert "No such file" in commzoo_command("pretrain --data gone.csv --out gone")
    assert "needs a table" in commzoo_command("pretrain --columns 1 --out gone")
