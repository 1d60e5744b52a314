"""Files as each format version wrote them. Never rewrite them: every release must open them."""

from pathlib import Path

import pytest
from every_agent import small_track
from stored_values import described, one_of_each

import rlsuite_agents
from rlsuite_agents.files import archive
from rlsuite_agents.files.archive import FORMAT_VERSION

FOLDER = Path(__file__).parent


def test_every_format_version_has_its_files():
    kept = {path.name for path in FOLDER.glob("format-*")}
    assert kept == {f"format-{version + 1}" for version in range(FORMAT_VERSION)}


@pytest.mark.parametrize(
    ("version", "name", "steps", "size_of_parameters", "steps_into_the_episode"),
    [
        (1, "SARSA", 205, 687.7064, 1),
        (1, "LinearActorCritic", 205, 73.0941, 8),
        (1, "ValueIteration", 20, 2370.9308, 0),
        (1, "PERDoubleDQN", 205, 109.571, 3),
        (2, "SARSA", 205, 734.6586, 3),  # these four were saved in a callback
        (2, "LinearActorCritic", 205, 73.4034, 8),
        (2, "ValueIteration", 20, 2370.9308, 0),
        (2, "PERDoubleDQN", 205, 109.5715, 3),
    ],
)
def test_a_model_opens_whole_and_trains_on(
    version, name, steps, size_of_parameters, steps_into_the_episode
):
    folder = FOLDER / f"format-{version}"
    env = small_track()
    model = rlsuite_agents.load(folder / name, env)
    size = sum(float(each.double().abs().sum()) for each in model.policy.state_dict().values())
    assert (type(model).__name__, model.num_timesteps) == (name, steps)
    assert size == pytest.approx(size_of_parameters, abs=1e-3)
    assert env.unwrapped.episode_steps == steps_into_the_episode
    if name == "PERDoubleDQN":
        model.load_replay_buffer(folder / "buffer.zip")
        assert model.replay_buffer.n_transitions == {1: 205, 2: 204}[version]
    model.learn(1, reset_num_timesteps=False)
    if name == "PERDoubleDQN":
        assert model.replay_buffer.n_transitions == 206
    if steps_into_the_episode:
        assert env.unwrapped.episode_steps in (steps_into_the_episode + 1, 0)


def test_version_2_holds_every_storable_type():
    values = archive.read(FOLDER / "format-2" / "values.zip", "values")
    assert described(values) == described(one_of_each())
