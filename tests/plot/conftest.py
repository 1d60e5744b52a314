import pytest

from gym_rlsuite.plot.style import offscreen


@pytest.fixture(autouse=True)
def _without_pyplot():
    with offscreen():
        yield
