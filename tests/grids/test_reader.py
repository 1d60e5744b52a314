import random

import numpy as np
import pytest

from gym_rlsuite.grids.reader import read_grid
from gym_rlsuite.racetrack.env import RacetrackEnv

ROWS = ("#####", "S..#F", "#...F")
BODY = "#####\nS..#F\n#...F\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "oval.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        BODY.rstrip(),
        "\n\n#####  \n\nS..#F\t\n   \n#...F\n\n",
        "xXxxx\ns..xg\nx...G\n",
        *(
            f"{header}\n{BODY}"
            for header in ["3,5", "5,3", "dim: 3 5", "DIM:3 5", "5\n3", "5\n\n3"]
        ),
        *(f"{header}\n{BODY}" for header in [" 3 , 5 ", "3;5", "3\t5", "3 x 5", '"3","5",,']),
        *(f"3,5\n{BODY}".replace("\n", end) for end in ["\r\n", "\r", "\r\r\n", "   \n", "\n\n"]),
        f"\ufeff3,5\n{BODY}",
        f"\ufeff{BODY}",
        "3,5\n#####,\nS..#F,\n#...F,\n,\n",
        f"Week 3, track 2\n#######\n\n3,5\n{BODY}",
        f"Piste d'été\n3,5\n{BODY}".encode("cp1252"),
        "3,5\n#####\nS  #F\n#   F   \n        \n",
    ],
)
def test_every_way_of_saving_a_track_gives_the_same_one(saved, content):
    assert read_grid(saved(content), "track").rows == ROWS


@pytest.mark.parametrize(
    "rows",
    [
        list(ROWS),
        ["3,5", *ROWS],
        ["\ufeffdim: 3 5\r\n", "xxxxx\r\n", "\r\n", "s  xg \r\n", "x   g"],
        np.array([list(row) for row in ROWS]),
        BODY,
    ],
)
def test_rows_in_memory_follow_the_rules_of_files(rows):
    assert read_grid(rows, "track").rows == ROWS


def test_a_line_of_spaces_is_a_row_when_the_header_counts_it():
    assert read_grid(["3,2", "S#", "  ", "#F", ""], "track").rows == ("S#", "..", "#F")


def test_a_track_prints_in_the_file_format():
    assert str(RacetrackEnv(["sx", ".g"]).track) == "2,2\nS#\n.F"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2,3\n\nS.F\n.?.", r"line 4: unknown symbol '\?' in column 2"),
        ("S.F\n.C.", "line 2: unknown symbol 'C'"),
        ("S...F\n#1.2#\n.....", "line 2: unknown symbol '1'"),
        ("S F", "line 1: unknown symbol ' '.*needs a header"),
        ("My track\nS.F", "line 1: unknown symbol 'M'.*needs a header"),
        ("S.F".encode("utf-16"), "line 1: .*in UTF-8"),
        ("S.\n..F\n...", "line 1: ragged rows: this one has 2 cells, not 3"),
        ("2,3\nS.F\n....", "line 3: ragged rows: this one has 4 cells, not 3"),
        (
            "Title\n3,3\nS.F\n...",
            "line 2: the header says 3 rows of 3, but the grid has 2 rows of 3",
        ),
        ("2,4\nS.F\n...", "line 1: the header says 2 rows of 4"),
        ("2,4\n", "line 1: the header says"),
        ("2,3\n..F\n...", "lines 2 to 3: the grid has no start"),
        ("S..", "line 1: the grid has no finish"),
        ("\nS..#..F", "line 2: the finish cannot be reached"),
        ("S#\n#F", "line 1: the finish cannot be reached"),
        (" \n", "line 1: there is no grid"),
        pytest.param(
            ("S" + "." * 499 + "F\n") * 500, "lines 1 to 500: .*250,500 cells", id="large"
        ),
    ],
)
def test_a_broken_track_is_refused_with_its_file_line_and_cause(saved, content, message):
    with pytest.raises(ValueError, match=f"oval.txt, {message}"):
        RacetrackEnv(saved(content))


@pytest.mark.parametrize(
    ("track", "message"),
    [
        ("l", "Did you mean 'L'"),
        ("missing/oval.txt", "Cannot read the track missing.oval.txt"),
        (".", "Cannot read the track"),
        (7, "track must be a path or a list of rows"),
        ([[0, 1]], "Give a legend"),
    ],
)
def test_what_is_no_track_is_refused(track, message):
    with pytest.raises(ValueError, match=message):
        RacetrackEnv(track)


def test_random_grids_survive_random_spelling(saved):
    rng = random.Random(0)
    for _ in range(200):
        height, width = rng.randint(1, 6), rng.randint(2, 6)
        cells = ["S", "F", *rng.choices("#..SF", k=height * width - 2)]
        rng.shuffle(cells)
        rows = tuple("".join(cells[y * width : (y + 1) * width]) for y in range(height))
        header = rng.choice(
            [None, f"{height},{width}", f"dim: {height} {width}", f"{width}\n{height}"]
        )
        choices = {"#": ["#", "xX"], ".": ". " if header else ".", "S": ["Ss"], "F": ["Ff", "Gg"]}
        spellings = {cell: rng.choice(each) for cell, each in choices.items()}
        lines = [f"A title\n{header}"] if header else []
        for row in rows:
            line = "".join(rng.choice(spellings[cell]) for cell in row)
            lines += [line + " " * rng.randint(0, 2), *[""] * rng.randint(0, 1)]
        assert read_grid(saved(rng.choice(["\n", "\r\n"]).join(lines)), "track").rows == rows


def test_random_damage_gives_a_grid_or_a_value_error(saved):
    rng = random.Random(1)
    refusals = []
    for _ in range(500):
        content = bytearray(f"3,5\n{BODY}".encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 2)] = rng.choices(b"#.SF \t\n\r09,\0\xff", k=1)
        try:
            grid = read_grid(saved(bytes(content)), "track")
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert set("".join(grid.rows)) <= set("#.SF")
            assert read_grid(str(grid), "track") == grid
    assert 0 < len(refusals) < 500
    assert all("oval.txt, line" in refusal for refusal in refusals)
