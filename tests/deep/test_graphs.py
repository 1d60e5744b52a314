import pytest
from deep_models import small
from stable_baselines3.common.torch_layers import FlattenExtractor

from rlsuite_agents import Rainbow


class Mine(FlattenExtractor):
    pass


OWN_LAYER = {"policy_kwargs": {"features_extractor_class": Mine}}


@pytest.mark.parametrize(
    ("settings", "captures"),
    [
        ({"dueling": True}, True),
        ({"algorithm": Rainbow}, True),
        ({"cuda_graphs": False}, False),
        (OWN_LAYER, False),
        (OWN_LAYER | {"cuda_graphs": True}, True),
    ],
)
def test_a_users_own_layers_are_captured_only_on_request(settings, captures):
    assert small(backend="torch", **settings)._backend_for(8).backend.captures is captures


def test_a_network_with_a_hook_is_not_captured():
    model = small(backend="torch")
    assert model._backend_for(8).backend.captures
    model.q_net.register_forward_hook(lambda *_: None)
    assert not model._backend_for(8).backend.captures
