import json
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from gym_rlsuite import exact
from gym_rlsuite.grids.reader import read_grid
from rlsuite_train.environments import chosen_env, make_env, with_files_embedded

ROWS = ("#...F", "..#.F", "SS###")
DIGITS = np.array([["#.SF".index(cell) for cell in row] for row in ROWS])
CLIFF = "CliffWalking-classic-v0"

SAVERS = {
    "a.npy": np.save,
    "floats.txt": np.savetxt,
    "packed.txt": lambda name, grid: np.savetxt(name, grid, "%d", ""),
    "titled.csv": lambda name, grid: np.savetxt(name, grid, "%d", ";", header="My track"),
    "pandas.csv": lambda name, grid: pd.DataFrame(grid).to_csv(name),
    "no_index.csv": lambda name, grid: pd.DataFrame(grid).to_csv(name, index=False),
    "printed.txt": lambda name, grid: Path(name).write_text(str(grid)),
    "list.txt": lambda name, grid: Path(name).write_text(str(grid.tolist())),
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", SAVERS)
def test_numbers_are_read_by_any_legend_and_never_without_one(name):
    rng = random.Random(0)
    for _ in range(5):
        legend = "".join(rng.sample("#.SF", 4))
        SAVERS[name](name, np.array([[legend.index(cell) for cell in row] for row in ROWS]))
        assert read_grid(name, "track", legend).rows == ROWS
    with pytest.raises(ValueError, match="Give a legend"):
        read_grid(name, "track")


def frame_text(**options):
    return lambda grid: pd.DataFrame(grid).to_csv(**options)


def with_first_row(cell):
    return lambda grid: ",".join(cell * grid.shape[1]) + "\n" + NUMBERS["bare"](grid[1:])


ANY_CELLS = {
    "pandas": frame_text(),
    "tabs": frame_text(sep="\t"),
    "no index": frame_text(index=False),
    "bare": frame_text(index=False, header=False),
    "printed": str,
    "printed frame": lambda grid: str(pd.DataFrame(grid)),
    "list": lambda grid: f"grid = {grid.tolist()}",
    "JSON": lambda grid: json.dumps(grid.tolist(), indent=1),
}
SYMBOLS = ANY_CELLS | {"list of rows": lambda grid: str(list(map("".join, grid)))}
NUMBERS = ANY_CELLS | {
    "no header": frame_text(header=False),
    "repr": repr,
    "decimal commas": lambda grid: frame_text(sep=";", decimal=",")(grid * 1.0),
    "sized": lambda grid: "{},{}\n".format(*grid.shape) + NUMBERS["bare"](grid),
}
BROKEN = {"walls among numbers": with_first_row("#"), "unknown cells": with_first_row("?")}


@pytest.mark.parametrize("seed", range(3))
def test_a_saved_grid_is_read_as_it_was_or_refused_only_where_labels_could_be_cells(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        cells = rng.choice([*"#.."], rng.integers(2, 8, 2))
        cells.flat[rng.choice(cells.size, 2, replace=False)] = "S", "F"
        legend = "".join(rng.permutation([*"#.SF"]))
        numbers = np.vectorize(legend.index)(cells)
        for forms, grid, given in [(SYMBOLS, cells, None), (NUMBERS | BROKEN, numbers, legend)]:
            for form, save in forms.items():
                Path("map.txt").write_text(text := save(grid))
                try:
                    rows = read_grid("map.txt", "track", given).rows
                except ValueError:
                    assert form in BROKEN or min(cells.shape) <= len(legend), text
                else:
                    assert rows == tuple(map("".join, cells)), text


def test_a_first_row_that_pandas_may_have_added_is_refused_in_text_but_not_in_an_array():
    lake = np.array([[0, 1, 2, 3], [1, 1, 1, 1]])
    with pytest.raises(ValueError, match="line 1: the first row may be cells, or labels"):
        read_grid(NUMBERS["bare"](lake), "track", "S.#F")
    assert read_grid(lake, "track", "S.#F").rows == ("S.#F", "....")


def test_a_legend_may_name_any_number_or_symbol():
    assert read_grid(DIGITS - 1, "track", {-1: "#", 0: ".", 1: "S", 2: "F"}).rows == ROWS
    assert exact.optimal_return(gym.make(CLIFF, map=["SFF", "FFG"], legend={"F": "."})) == -3
    with pytest.raises(ValueError, match="line 1: '3' in column 5 is not in the legend"):
        read_grid(DIGITS, "track", "#.S")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["SFF", "FFG"], "both 'F' and 'G'.*FrozenLake"),
        (["S#x", "..G"], "both '#' and 'X'"),
        (["2,3", "S .", "..G"], r"both '\.' and ' '"),
        (["SFH", "FFG"], "unknown symbol 'H'.*FrozenLake"),
    ],
)
def test_no_symbol_is_read_as_another(rows, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(CLIFF, map=rows)


def test_a_picture_is_called_one():
    Path("track.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    with pytest.raises(ValueError, match="is a picture"):
        read_grid("track.png", "track")


def test_a_lake_comes_from_a_file_that_a_run_copies_and_never_names():
    Path("lake.csv").write_text("2,0\n1,3\n")
    arguments = {"desc": "lake.csv", "legend": "FHSG"}
    env = make_env("FrozenLake-v1", arguments)
    assert with_files_embedded(env, arguments) == {"desc": ["SF", "HG"]}
    with pytest.raises(ValueError, match="could be a path"):
        chosen_env("FrozenLake-v1", arguments, None, {})
    with pytest.raises(ValueError, match="unknown symbol '#'"):
        make_env("FrozenLake-v1", {"desc": ["S#", "FG"]})


def test_a_file_in_place_of_an_id_is_told_how_to_build_an_mdp():
    Path("tiger.mdp").write_text("discount: 0.95\n")
    with pytest.raises(ValueError, match=r"from_arrays.*from_transitions"):
        make_env("tiger.mdp", {})


def test_a_first_row_that_could_be_the_grids_size_is_refused():
    with pytest.raises(ValueError, match="may be cells, or the grid's size"):
        read_grid("3,2\n1,1\n1,1\n2,3", "track", "#.SF")
