import numpy as np
import pytest
from PIL import Image, ImageSequence

from gym_rlsuite.racetrack.env import RacetrackEnv
from gym_rlsuite.rendering.gif import write_gif


def read_gif(path):
    with Image.open(path) as gif:
        pairs = [
            (np.array(each.convert("RGB")), each.info["duration"])
            for each in ImageSequence.Iterator(gif)
        ]
    return zip(*pairs, strict=True)


def test_few_colours_come_back_exactly_and_the_last_frame_is_held(tmp_path):
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(250, 3), dtype=np.uint8)[rng.integers(250, size=(3, 20, 30))]
    write_gif(iter(frames), tmp_path / "a.gif", 5)
    decoded, durations = read_gif(tmp_path / "a.gif")
    assert np.array_equal(decoded, frames)
    assert durations == (200, 200, 1700)


def test_an_episode_is_small_and_true_to_its_colours(tmp_path):
    env = RacetrackEnv("L", render_mode="rgb_array")
    env.reset(seed=0)
    frames = [env.render() for _ in map(env.step, [7] * 12)]
    write_gif(frames, tmp_path / "a.gif", 5)
    error = abs(np.array(next(read_gif(tmp_path / "a.gif")), int) - frames).max(axis=-1)
    assert (error == 0).mean() > 0.98
    assert error.max() < 60
    assert (tmp_path / "a.gif").stat().st_size < 40_000


@pytest.mark.parametrize("count", [1, 3])
def test_a_picture_that_never_changes_keeps_its_time(tmp_path, count):
    write_gif(np.zeros((count, 4, 4, 3), np.uint8), tmp_path / "a.gif", 10)
    assert sum(list(read_gif(tmp_path / "a.gif"))[1]) == 1500 + 100 * count


@pytest.mark.parametrize(("sizes", "message"), [([], "at least one frame"), ([2, 3], "one size")])
def test_bad_frames_are_refused_and_leave_no_file(tmp_path, sizes, message):
    with pytest.raises(ValueError, match=message):
        write_gif([np.zeros((size, 2, 3), np.uint8) for size in sizes], tmp_path / "a.gif", 5)
    assert not list(tmp_path.iterdir())
