"""`rlsuite envs`."""


def envs() -> None:
    raise NotImplementedError
