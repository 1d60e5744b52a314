"""The ways in which a call of the env can stop early."""


class Interruption(BaseException):
    """It is no `Exception`, so that the env's own handlers let it through."""


class Restart(Interruption):
    """Something new is known about the env's attributes, so the search must start afresh."""


class Refusal(Interruption):
    """The env has no table. The message gives the cause."""


class OverBudget(Refusal):
    """The search has done as much work as it may when nobody has asked for a table."""


class Failure(Exception):
    """The env has raised an error of its own."""
