"""`rlsuite train`."""


def train() -> None:
    raise NotImplementedError
