"""The errors that users see. The command line prints their message with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self

MIN_SIMILARITY = 0.8  # of a name that is offered in place of a misspelt one


class InputError(ValueError):
    """A mistake in a case, file or argument. Its message is the `problem`, followed by the `advice`.

    Attributes:
        problem: What is wrong and where, with the offending value.
        parameter: The dotted case key or Python argument at fault, such as "ice.thickness" or "window". It is None
            where the fault lies in a file's contents, or in no single parameter.
        advice: What to do, if that is stated apart. A caller whose parameters have other names can replace it.
    """

    def __init__(self, problem: str, *, parameter: str | None = None, advice: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.parameter = parameter
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}".rstrip()

    def add_context(self, context: object) -> Self:
        """Return a copy whose message starts with `context`, such as the path of the file being read."""
        return type(self)(f"{context}: {self.problem}", parameter=self.parameter, advice=self.advice)


class SimulationError(RuntimeError):
    """A run that failed. The message says when, and in which part.

    Attributes:
        code: The `Fault.code` of the run's earliest fault, or None for a failure outside the time loop.
    """

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the entry of `choices` nearest to a misspelt `name`, or else lists them all."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1, cutoff=MIN_SIMILARITY)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"The choices are: {', '.join(choices)}."
