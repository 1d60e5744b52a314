"""Stand-ins for NumPy's and Python's generators, whose draws a `Chooser` settles."""

import functools
import math
import operator
import random
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from gym_rlsuite.tabulation.branches import MOST_BRANCHES, TAIL, TOO_MANY, Chooser
from gym_rlsuite.tabulation.source import at_line, calling_lines
from gym_rlsuite.tabulation.unread import Linear, Origin, Unread, UnreadArray, is_unread

_CONTINUOUS = "a continuous random number is used as a value, not only compared with one"
_ROUNDINGS: dict[Any, Any] = {np.floor: math.floor, np.ceil: math.ceil, np.rint: round}
_BOUNDS: dict[Any, Any] = {np.maximum: max, np.minimum: min}


class Variable(Origin):
    """One continuous draw. Its quantile is known to lie between `low` and `high`."""

    def __init__(self, chooser: Chooser, cdf: Callable[[float], float], span: tuple[int, int]):
        self.call, self.cause, self.chooser = chooser.call, _CONTINUOUS, chooser
        self.cdf, self.span, self.low, self.high = cdf, span, 0.0, 1.0
        chooser.on_draw()
        self.call.has_continuous_draw = True
        self._drawn_at = next(calling_lines(), None)

    def on_read(self, line: str, is_test: bool = False) -> NoReturn:
        super().on_read(at_line([self._drawn_at]) if self._drawn_at else line)

    def is_below(self, bound: float) -> bool:
        cut, low, high = self.cdf(bound), self.low, self.high
        # Probabilities that add up to 1 only within rounding leave no outcome of their own.
        if cut > min(high - 1e-15, 1 - TAIL):
            return True
        if cut <= low * (1 + 1e-15):
            return False
        is_below = not self.chooser.pick(((cut - low) / (high - low), (high - cut) / (high - low)))
        self.low, self.high = (low, cut) if is_below else (cut, high)
        return is_below

    def are_below(self, bounds: np.ndarray) -> np.ndarray:
        """By bisection, since a start distribution may have thousands."""
        ordered = np.sort(bounds, axis=None)
        first, last = 0, len(ordered)
        while first < last:
            middle = (first + last) // 2
            is_below = self.is_below(ordered.item(middle))
            first, last = (first, middle) if is_below else (middle + 1, last)
        return bounds >= (ordered[first] if first < len(ordered) else math.inf)


class Draw(Linear):
    """A continuous random number. Each comparison with it splits the call in two."""

    __slots__ = ()
    origin: Variable

    def compare(self, test: Callable[[Any, Any], Any], other: Any) -> Any:
        if is_unread(other):
            other.read()
        if test in (operator.eq, operator.ne):
            return test is operator.ne
        asks_below = (test in (operator.lt, operator.le)) == (self.scale > 0)
        if isinstance(other, self.numbers):
            return self.origin.is_below(float((other - self.shift) / self.scale)) == asks_below
        bounds = (np.asarray(other, float) - self.shift) / self.scale
        return self.origin.are_below(bounds) == asks_below

    def _derived(self, *operands: Any) -> Unread:
        """An attribute among the operands is read first, since with its value this may be exact."""
        for each in filter(is_unread, operands):
            if not isinstance(each.origin, Variable):
                return each._derived(*operands)
        return super()._derived(*operands)

    def __abs__(self) -> Any:
        return -self if self.compare(operator.lt, 0) else self

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / divisor)

    def __floor__(self) -> int:
        ends = [self.scale * end + self.shift for end in self.origin.span]
        low, high = math.floor(min(ends)), math.ceil(max(ends))
        if high - low > MOST_BRANCHES:
            self.read()
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.compare(operator.lt, middle) else (middle, high)
        return low

    def __ceil__(self) -> int:
        return self.__floor__() + 1

    def __int__(self) -> int:
        return (floor := self.__floor__()) + (floor < 0)

    def __round__(self, digits: int | None = None) -> Any:
        return math.floor(self + 0.5) if digits is None else self._derived()

    def __floordiv__(self, divisor: Any) -> float:
        return float(math.floor(self / divisor))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _ROUNDINGS and not options:
            return np.float64(_ROUNDINGS[ufunc](self))
        if ufunc in _BOUNDS and method == "__call__" and not options and _are_scalars(inputs):
            return _BOUNDS[ufunc](*inputs)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __array_function__(self, function: object, _: object, arguments: Any, options: Any) -> Any:
        if function is np.searchsorted and arguments[1] is self and "sorter" not in options:
            return np.sum(self.compare(operator.gt, arguments[0]))
        if function in (np.round, np.around) and len(arguments) == 1 and not options:
            return np.float64(round(self))
        if function is np.clip and len(arguments) == 3 and not options and _are_scalars(arguments):
            return min(max(arguments[:2]), arguments[2])
        return super().__array_function__(function, _, arguments, options)

    __trunc__ = __int__
    __class__ = float  # type: ignore[assignment]


def _are_scalars(values: Any) -> bool:
    return all(type(each) is Draw or issubclass(type(each), Linear.numbers) for each in values)


def _uniform(chooser: Chooser, low: float = 0.0, high: float = 1.0) -> Draw | float:
    variable = Variable(chooser, float, (0, 1))  # `is_below` sees to what lies outside
    return Draw(variable, high - low, low) if high != low else float(low)


def _normal(chooser: Chooser, mean: float = 0.0, deviation: float = 1.0) -> Draw | float:
    return Draw(Variable(chooser, _normal_cdf, (-8, 8)), 1.0, 0.0) * deviation + mean


def _normal_cdf(value: float) -> float:
    return cut if (cut := NormalDist().cdf(value)) > TAIL else 0.0


def _exponential(chooser: Chooser, scale: float = 1.0) -> Draw | float:
    variable = Variable(chooser, lambda value: -math.expm1(-max(value, 0)), (0, 28))
    return Draw(variable, 1.0, 0.0) * scale


def _below(chooser: Chooser, count: int) -> Any:
    if count < 1:
        raise ValueError("low >= high")
    if count > MOST_BRANCHES:  # which may yet be an id, or the seed of another generator
        return Unread(Origin(chooser.call, TOO_MANY))
    return chooser.pick(int(count))


@functools.lru_cache(maxsize=256)
def _probabilities(name: str, *parameters: float) -> list[float]:
    """Of 0, 1, 2 and so on, for one of SciPy's distributions."""
    from scipy import stats

    distribution = getattr(stats, name)(*parameters)
    last = distribution.support()[1] if name != "poisson" else math.inf
    last = last if math.isfinite(last) else distribution.isf(TAIL)
    return list(distribution.pmf(np.arange(min(last, MOST_BRANCHES) + 1)))


class NumpyDraws(np.random.Generator):
    """Stands in for a `Generator`, a `RandomState` and the functions of `np.random`."""

    def __init__(self, chooser: Chooser) -> None:
        super().__init__(np.random.PCG64(0))
        self.chooser = chooser

    def _many(self, draw: Callable[..., Any], size: Any, *parameters: Any) -> Any:
        """`draw` for one value, or for an array as NumPy would broadcast it."""
        if size is None and {int, float}.issuperset(map(type, parameters)):
            return draw(self.chooser, *parameters)
        shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size
        values = np.empty(shape, object)
        columns = [np.broadcast_to(each, values.shape) for each in parameters]
        for index in np.ndindex(values.shape):
            values[index] = draw(self.chooser, *[column[index].item() for column in columns])
        if size is None and not values.ndim:
            return values[()]
        if any(map(is_unread, values.flat)):
            return values
        return np.array(values.tolist()).reshape(values.shape)

    def _counts(self, name: str, size: Any, *parameters: Any) -> Any:
        def draw(chooser: Chooser, *each: float) -> int:
            return chooser.pick_weighted(_probabilities(name, *each))

        return self._many(draw, size, *parameters)

    def random(self, size: Any = None, dtype: Any = None) -> Any:  # type: ignore[override]
        return _uniform(self.chooser) if size is None else self._many(_uniform, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._many(_uniform, size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._many(_normal, size, loc, scale)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:  # type: ignore[override]
        return self.normal(size=size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._many(_exponential, size, scale)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        def draw(chooser: Chooser, low: Any, high: Any) -> Any:
            return int(low) + _below(chooser, int(high) - int(low) + endpoint)

        drawn = self._many(draw, size, *((0, low) if high is None else (low, high)))
        is_python = is_unread(drawn) or (dtype is int and type(drawn) is int)
        return drawn if is_python else np.asarray(drawn, dtype)[()]

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: DTypeLike = int) -> Any:
        return self.integers(low, high, size, dtype)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._counts("binom", size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._counts("poisson", size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._counts("nbinom", size, 1, p) + 1

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if size is not None:
            rows = [self.multinomial(n, pvals) for _ in range(np.prod(size))]
            return np.reshape(rows, (*np.ravel(size), -1))
        weights, counts = np.asarray(pvals, float).tolist(), list[int]()
        for index, weight in enumerate(weights[:-1]):
            rest = 1 - math.fsum(weights[:index])
            share = weight / rest if weight < rest - TAIL else 1.0
            counts.append(self.binomial(int(n) - sum(counts), share))
        return np.array([*counts, n - sum(counts)])

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        if not (shuffle or replace):
            self.chooser.call.refuse("the order of choice(shuffle=False) cannot be listed")
        items = np.asarray(a)
        count = items.shape[axis] if items.ndim else operator.index(a)
        weights = None if p is None else np.asarray(p, float).tolist()
        if weights is not None and (len(weights) != count or abs(sum(weights) - 1) > 1e-3):
            raise ValueError(f"p must be {count} probabilities that sum to 1, not {p}")
        if weights is None and not replace:
            weights = [1.0] * count

        def draw(chooser: Chooser) -> Any:
            if weights is None:
                return _below(chooser, count)
            index = chooser.pick_weighted(weights)
            weights[index] *= replace
            return index

        indices = self._many(draw, size)
        return items.take(indices, axis) if items.ndim else indices

    def permutation(self, x: Any, axis: int = 0) -> Any:
        items = np.asarray(x) if np.ndim(x) else np.arange(x)
        order = list(range(items.shape[axis]))
        PythonDraws(self.chooser).shuffle(order)
        return items.take(order, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
        else:
            PythonDraws(self.chooser).shuffle(x)

    def permuted(self, x: Any) -> Any:  # type: ignore[override]
        return self.permutation(np.ravel(x)).reshape(np.shape(x))

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.normal(size=shape or None)

    def seed(self, seed: Any = None) -> None:
        _refuse_seed(self.chooser, seed)

    def spawn(self, n_children: int) -> Any:
        return [self] * n_children

    def __reduce__(self) -> Any:
        self.chooser.call.refuse("it copies a generator, so that later draws repeat earlier ones")

    random_sample = ranf = sample = random
    bit_generator = get_state = property(__reduce__)


def _unlisted(name: str) -> Callable[..., Unread]:
    cause = f"it uses {name}(), whose outcomes cannot be listed"
    return lambda self, *_, **__: UnreadArray(Origin(self.chooser.call, cause))


for _name in {*dir(np.random.Generator), *dir(np.random.RandomState)} - vars(NumpyDraws).keys():
    if not _name.startswith("_"):
        setattr(NumpyDraws, _name, _unlisted(_name))


class PythonDraws(random.Random):
    """Stands in for a `random.Random`, whose other methods are all built on the first two."""

    def __init__(self, chooser: Chooser) -> None:
        self.chooser, self.gauss_next = chooser, None

    def random(self) -> Any:
        return _uniform(self.chooser)

    def _randbelow(self, count: int) -> Any:
        return _below(self.chooser, count)

    def getrandbits(self, count: int) -> Any:
        return _below(self.chooser, 2**count)

    def shuffle(self, x: Any) -> None:
        if math.factorial(min(len(x), 20)) > MOST_BRANCHES:
            self.chooser.call.refuse(f"{TOO_MANY}: it shuffles {len(x)} things")
        super().shuffle(x)

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return _normal(self.chooser, mu, sigma)

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return _exponential(self.chooser, 1 / lambd)

    def seed(self, a: Any = None, version: int = 2) -> None:
        _refuse_seed(self.chooser, a)

    normalvariate = gauss
    getstate = NumpyDraws.__reduce__
    betavariate = gammavariate = vonmisesvariate = _unlisted("a continuous distribution's method")  # type: ignore[assignment]


RESEEDED = "it gives a generator a fixed seed as it runs, and then draws from it in later steps"


def _refuse_seed(chooser: Chooser, seed: Any) -> None:
    if not (seed is None or is_unread(seed)):
        chooser.call.refuse(RESEEDED)
