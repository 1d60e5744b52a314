"""`rlsuite solve`."""


def solve() -> None:
    raise NotImplementedError
