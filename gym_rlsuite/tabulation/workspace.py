"""A copy of all that an env holds, put in the place of the original for a while.

The env object itself is kept, so that a closure or a global that names it sees the copy too.
"""

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import gymnasium as gym

from gym_rlsuite.tabulation.constants import Constants, IsolatedThawer
from gym_rlsuite.tabulation.errors import Refusal
from gym_rlsuite.tabulation.places import Place, Survey, attributes_of
from gym_rlsuite.tabulation.snapshots import MISSING, Freezer, Thawer, keeps_all_in_dict
from gym_rlsuite.tabulation.unread import length_of
from gym_rlsuite.twins.inspection import only_looks_on, time_limit_of, wrappers_of


class Workspace:
    """`layers` are the env and those of its wrappers that take part in its rules, outermost first.

    `time_limit` is that of the wrappers around them all.
    """

    def __init__(self, env: gym.Env) -> None:
        everything = [*wrappers_of(env), env.unwrapped]
        self.layers = [each for each in everything if not only_looks_on(each)]
        limits = []
        while (limit := time_limit_of(self.layers[0])) is not None:
            limits.append(limit)
            del self.layers[0]
        self.env, self.time_limit = self.layers[0], min(limits, default=None)
        self._objects = self.layers + _inner_envs(self.layers, everything)
        self.kept: list[Any] = self._objects + [x for x in everything if x not in self.layers]
        self._kept_ids = {id(each): index for index, each in enumerate(self.kept)}

        self.places: dict[str, Place] = {}
        self.originals: dict[str, Any] = {}
        self._dicts: dict[str, dict[str, Any]] = {}
        for layer, inner in itertools.zip_longest(self._objects, self.layers[1:]):
            self._add_layer(layer, attributes_of(layer) | ({"env": inner} if inner else {}))
        self.survey = Survey([*map(type, self._objects), *self.originals.values()], self._kept_ids)
        if "episode" in self.survey.read_keys and any(map(_keeps_score, wrappers_of(self.env))):
            raise Refusal(
                'a wrapper reads info["episode"], which a monitor under it fills in. Put the '
                "monitor outermost"
            )
        self._outside = {
            # A layer may have an attribute of the same name, or gain one in a later call.
            f"the class attribute {label}"
            if label.partition(".")[0] in self._dicts
            else label: place
            for label, place in self.survey.places.items()
        }
        self.places |= self._outside
        for label, place in self._outside.items():
            is_builtin_len = place.name == "len" and place.read() is MISSING
            self.originals[label] = length_of if is_builtin_len else place.read()

    def _add_layer(self, layer: gym.Env, attributes: dict[str, Any]) -> None:
        name = type(layer).__name__
        if not keeps_all_in_dict(type(layer)):
            raise Refusal(f"{name} keeps state in slots or in C, where it cannot be copied")
        while name in self._dicts:
            name += "'"
        self._dicts[name] = {}
        for attribute, value in attributes.items():
            self.places[f"{name}.{attribute}"] = Place(self._dicts[name], attribute)
            self.originals[f"{name}.{attribute}"] = value

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Whatever happens inside, the env has its own values again afterwards."""
        with contextlib.ExitStack() as stack:
            stack.callback(self.remove_class_attributes)
            for place in self._outside.values():
                stack.callback(place.write, place.read())
            for cache in self.survey.caches:
                stack.callback(_forget_additions, cache, cache.cache_info().misses)
            for layer, attributes in zip(self._objects, self._dicts.values(), strict=True):
                stack.callback(object.__setattr__, layer, "__dict__", vars(layer))
                object.__setattr__(layer, "__dict__", attributes)
            yield

    def remove_class_attributes(self) -> list[str]:
        """Remove the attributes that the env has added to its classes, and return their names."""
        added = [
            (cls, name)
            for cls, names in self.survey.classes.items()
            for name in vars(cls).keys() - names
        ]
        for cls, name in added:
            delattr(cls, name)
        return [f"{cls.__name__}.{name}" for cls, name in added if not name.startswith("__")]

    def freeze(self, changing: list[str]) -> tuple[dict[str, Any], list[Any]]:
        """The original values: of the constants, by label, and of the `changing` places."""
        freezer = Freezer(self._kept_ids, None)
        constants = {
            label: freezer.freeze(value)
            for label, value in self.originals.items()
            if label not in changing and value is not MISSING
        }
        return constants, [freezer.freeze(self.originals.get(each, MISSING)) for each in changing]

    def fill(self, thawer: Thawer) -> None:
        """Put plain copies of the original values in their places."""
        self._write({label: thawer.thaw(each) for label, each in self.freeze([])[0].items()})

    def outside_values(self) -> list[tuple[Place, Any]]:
        """The present values of the globals, closures and class attributes."""
        return [(place, place.read()) for place in self._outside.values()]

    def fill_watched(
        self, changing: list[str], constants: Constants, compares_arrays: bool
    ) -> None:
        """`fill`, but such that `changed` can tell when anything outside `changing` has."""
        for label in set(changing) - self.places.keys():  # attributes that a call has made
            layer, _, name = label.partition(".")
            self.places[label] = Place(self._dicts[layer], name)
        self.frozen, rest = self.freeze(changing)
        values = {label: constants.add(label, frozen) for label, frozen in self.frozen.items()}
        constants.watch(compares_arrays)
        thawer = IsolatedThawer(self.kept, constants.generators, constants.call)
        thawer.made = constants.made.copy()
        self._write(values | dict(zip(changing, map(thawer.thaw, rest), strict=True)))
        self._constants, self._values = constants, values

        by_owner: dict[int, list[Place]] = {}
        for label, value in values.items():
            if label not in self._outside or not isinstance(value, type | ModuleType):
                by_owner.setdefault(id(self.places[label].owner), []).append(self.places[label])
        self._bindings = [_binding(places) for places in by_owner.values()]
        self._known = {*values, *changing}
        known = [self.places[label] for label in self._known]
        self._names = [
            (each.keys(), {place.name for place in known if place.owner is each})
            for each in self._dicts.values()
        ]

    def changed(self) -> set[str]:
        """The labels of the places, among those that had been constant, that have changed."""
        try:
            for read, owner, values in self._bindings:
                if any(map(operator.is_not, read(owner), values)):
                    return self._all_changed()
        except (KeyError, AttributeError, ValueError):  # one has been deleted
            return self._all_changed()
        for names, known in self._names:
            if not names <= known:
                return self._all_changed()
        return self._constants.changed()

    def changed_unseen(self) -> set[str]:
        """`changed`, by comparing everything: C code can change a list without calling a method."""
        freezer = _Tolerant(self._kept_ids, None)
        return self._all_changed() or {
            label
            for label, frozen in self.frozen.items()
            if freezer.freeze(self._values[label]) != frozen and not freezer.met_stand_in()
        }

    def _all_changed(self) -> set[str]:
        labels = {
            label for label, old in self._values.items() if self.places[label].read() is not old
        }
        present = {f"{layer}.{name}" for layer, each in self._dicts.items() for name in each}
        return labels | present - self._known | self._constants.changed()

    def unset(self) -> list[str]:
        """The globals that the env's code assigns to, and that do not exist yet."""
        return [label for label, value in self.originals.items() if value is MISSING]

    def _write(self, values: dict[str, Any]) -> None:
        for attributes in self._dicts.values():
            attributes.clear()
        for label, place in self.places.items():
            place.write(values.get(label, MISSING))

    def copy(self, generators: dict[str, Any]) -> gym.Env:
        """A copy of the env that stands by itself, but for its globals and its windows."""
        layers = [object.__new__(type(each)) for each in self._objects]
        freezer = Freezer(self._kept_ids, set())
        thawer = Thawer(layers + self.kept[len(layers) :], generators)
        for layer, attributes in zip(layers, self._dicts.values(), strict=True):
            for label, value in self.originals.items():
                if (place := self.places[label]).owner is attributes:
                    vars(layer)[place.name] = thawer.thaw(freezer.freeze(value))
        return layers[0]


class _Tolerant(Freezer):
    """A stand-in for what cannot be copied freezes unlike its original."""

    _has_met = False

    def unread(self, value: object) -> None:
        self._has_met = True

    def met_stand_in(self) -> bool:
        has_met, self._has_met = self._has_met, False
        return has_met


def _inner_envs(layers: list[gym.Env], known: list[gym.Env]) -> list[gym.Env]:
    """Other envs that these hold, whose constants need then not be copied with each state."""
    found = list(layers)
    for env in found:
        held = [each for each in vars(env).values() if issubclass(type(each), gym.Env)]
        found += [each for each in held if each not in found and each not in known]
    return found[len(layers) :]


def _keeps_score(wrapper: gym.Env) -> bool:
    return only_looks_on(wrapper) and hasattr(wrapper, "episode_returns")


def _forget_additions(cache: Any, misses: int) -> None:
    if cache.cache_info().misses != misses:
        cache.cache_clear()


def _binding(places: list[Place]) -> tuple[Callable[[Any], Any], Any, Any]:
    """For places of one owner: a function that reads them all, the owner, and their values now."""
    owner, names = places[0].owner, [place.name for place in places]
    getter = operator.itemgetter if type(owner) is dict else operator.attrgetter
    read = getter(*names, names[0])  # twice, so that one name gives a tuple too
    return read, owner, read(owner)
