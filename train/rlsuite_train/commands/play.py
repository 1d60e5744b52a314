"""`rlsuite play`."""


def play() -> None:
    raise NotImplementedError
