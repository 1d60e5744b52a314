"""Gymnasium's Blackjack twice: card by card for the fused loop, and as a table for `exact`."""

import dataclasses
import functools
import itertools
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import blackjack

from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins.twin import Twin

STICK, HIT = range(2)
SIZES = 32, 11, 2
_DECK = [*range(1, 11), 10, 10, 10]
_SUITS, _FACES = "CDHS", "JQK"
_HELPERS = (
    *("cmp", "draw_card", "draw_hand", "usable_ace", "sum_hand", "is_bust", "score"),
    *("is_natural", "_hand_sum_and_usable_ace"),
)

# The state vector holds the row of the observation, the look of the dealer's card, and two hands.
_ROW, _SUIT, _FACE, _PLAYER, _DEALER, _LENGTH = 0, 1, 2, 3, 28, 53
_COUNT, _SUM, _HAS_ACE, _CARDS = range(4)  # places in a hand, which has at most 22 cards


@kernel
def _total(hard_sum: int, has_ace: int) -> int:
    return hard_sum + 10 if has_ace and hard_sum <= 11 else hard_sum


@kernel
def _total_of(state: np.ndarray, hand: int) -> int:
    return _total(state[hand + _SUM], state[hand + _HAS_ACE])


@kernel
def _add_card(state: np.ndarray, hand: int, card: int) -> None:
    state[hand + _CARDS + state[hand + _COUNT]] = card
    state[hand + _COUNT] += 1
    state[hand + _SUM] += card
    state[hand + _HAS_ACE] |= card == 1


@kernel
def _draw(state: np.ndarray, hand: int, stream: Stream) -> None:
    _add_card(state, hand, min(stream.integer(13) + 1, 10))


@kernel
def _note_row(state: np.ndarray) -> None:
    total = _total_of(state, _PLAYER)
    is_soft = total != state[_PLAYER + _SUM]
    state[_ROW] = (total * 11 + state[_DEALER + _CARDS]) * 2 + is_soft


@kernel_methods
class BlackjackDynamics(NamedTuple):
    natural: bool
    sab: bool
    observations: np.ndarray  # by row

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        for place in range(_LENGTH):
            state[place] = 0
        for hand in (_DEALER, _DEALER, _PLAYER, _PLAYER):
            _draw(state, hand, stream)
        state[_SUIT] = stream.integer(4)
        if state[_DEALER + _CARDS] == 10:
            state[_FACE] = stream.integer(3)
        _note_row(state)

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        if action == HIT:
            _draw(state, _PLAYER, stream)
            _note_row(state)
            is_bust = state[_PLAYER + _SUM] > 21
            return -1.0 if is_bust else 0.0, is_bust, False
        while _total_of(state, _DEALER) < 17:
            _draw(state, _DEALER, stream)
        player, dealer = _total_of(state, _PLAYER), _total_of(state, _DEALER)
        has_natural = player == 21 and state[_PLAYER + _COUNT] == 2
        faces_natural = dealer == 21 and state[_DEALER + _COUNT] == 2
        reward = self.payout(player, has_natural, dealer, faces_natural)
        return reward, True, reward > 0

    def payout(self, player: int, has_natural: bool, dealer: int, faces_natural: bool) -> float:
        if player > dealer or dealer > 21:
            return 1.5 if has_natural and self.natural and not self.sab else 1.0
        if player < dealer:
            return -1.0
        return 1.0 if self.sab and has_natural and not faces_natural else 0.0

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        return self.observations[state[_ROW]]

    def action_mask(self, state: np.ndarray) -> None:
        return None


class _State(NamedTuple):
    """A state of the table. The dealer's hidden card is as good as drawn later."""

    total: int
    showing: int
    is_soft: bool
    is_natural: bool

    def plus(self, card: int) -> "_State":
        hard_sum = self.total - 10 * self.is_soft + card
        total = _total(hard_sum, self.is_soft or card == 1)
        return _State(total, self.showing, total != hard_sum, False)


@functools.cache
def _dealer_endings(hard_sum: int, has_ace: bool, n_cards: int) -> dict[tuple[int, bool], float]:
    """The probability of each final total, and of its being a natural."""
    if (total := _total(hard_sum, has_ace)) >= 17:
        return {(total, total == 21 and n_cards == 2): 1.0}
    endings: dict[tuple[int, bool], float] = defaultdict(float)
    for card in _DECK:
        hand = hard_sum + card, has_ace or card == 1, min(n_cards + 1, 3)
        for ending, probability in _dealer_endings(*hand).items():
            endings[ending] += probability / len(_DECK)
    return endings


@functools.cache
def _game(natural: bool, sab: bool) -> tuple[BlackjackDynamics, FiniteMDP]:
    dynamics = BlackjackDynamics(natural, sab, np.indices(SIZES).reshape(3, -1).T.copy())
    deals: Counter[_State] = Counter()
    for showing, first, second in itertools.product(_DECK, repeat=3):
        state = _State(0, showing, False, False).plus(first).plus(second)
        deals[state._replace(is_natural=state.total == 21 and (natural or sab))] += 1
    transitions: dict[_State, list[list[Any]]] = {}
    for state in (states := sorted(deals)):  # which grows
        payouts: dict[float, float] = defaultdict(float)
        for ending, probability in _dealer_endings(state.showing, state.showing == 1, 1).items():
            payouts[dynamics.payout(state.total, state.is_natural, *ending)] += probability
        stick = [(p, state, reward, True, reward > 0) for reward, p in payouts.items()]
        hit = []
        for after, count in Counter(map(state.plus, _DECK)).items():
            is_bust = after.total > 21
            hit.append((count / len(_DECK), state if is_bust else after, -is_bust, is_bust, False))
            if not is_bust and after not in states:
                states.append(after)
        transitions[state] = [stick, hit]
    start = {state: count / deals.total() for state, count in deals.items()}
    mdp = FiniteMDP.from_transitions(transitions, start)
    observations, space = np.array(states)[:, :3], spaces.Tuple(map(spaces.Discrete, SIZES))
    return dynamics, dataclasses.replace(mdp, observations=observations, observation_space=space)


class BlackjackTwin(Twin):
    mdp: FiniteMDP

    def __init__(self, env: blackjack.BlackjackEnv) -> None:
        dynamics, self.mdp = _game(bool(env.natural), bool(env.sab))
        super().__init__(env, dynamics)
        self.proof_key = self.mdp

    def read(self) -> np.ndarray:
        env, state = self.env, np.zeros(_LENGTH, np.int64)
        for hand, cards in [(_PLAYER, env.player), (_DEALER, env.dealer)]:
            for card in cards:
                _add_card(state, hand, card)
        state[_SUIT] = _SUITS.index(env.dealer_top_card_suit)
        state[_FACE] = max(_FACES.find(env.dealer_top_card_value_str), 0)
        _note_row(state)
        return state

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        env = self.env
        env.player, env.dealer = (
            state[hand + _CARDS :][: state[hand + _COUNT]].tolist() for hand in (_PLAYER, _DEALER)
        )
        env.dealer_top_card_suit = _SUITS[state[_SUIT]]
        names = {1: "A", 10: _FACES[state[_FACE]]}
        env.dealer_top_card_value_str = names.get(env.dealer[0], str(env.dealer[0]))

    def observation(self) -> tuple[int, int, int]:
        player = self.env.player
        return blackjack.sum_hand(player), self.env.dealer[0], blackjack.usable_ace(player)

    def info(self) -> dict[str, Any]:
        return {}

    def is_running(self) -> bool:
        hands = [getattr(self.env, name, []) for name in ("player", "dealer")]
        return all(hand and set(hand) <= set(_DECK) and sum(hand) <= 21 for hand in hands)


def blackjack_twin(env: blackjack.BlackjackEnv) -> Twin | str:
    if blackjack.deck != _DECK:
        return "its deck has been changed"
    # A rule that matters in one hand of hundreds would pass the replay.
    for name in _HELPERS:
        if name in vars(blackjack) and getattr(blackjack, name).__module__ != blackjack.__name__:
            return f"{name}() has been replaced"
    if method := replaced_method(env, ["_get_obs"]):
        return f"{method} has been replaced"
    if isinstance(env._np_random, np.random.RandomState):
        return "a RandomState draws its cards in another way"
    twin = BlackjackTwin(env)
    fits = env.observation_space == twin.mdp.observation_space and twin.has_actions(2)
    return twin if fits else "its spaces have been changed"
