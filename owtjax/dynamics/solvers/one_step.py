"""What diffrax needs of a one-step method that has no state and no error estimate."""

from abc import abstractmethod
from typing import ClassVar

import diffrax
from jaxtyping import PyTree


class AbstractOneStepSolver(diffrax.AbstractSolver):
    """A solver whose subclasses give only `order` and `compute_next_state`."""

    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar = diffrax.LocalLinearInterpolation

    @abstractmethod
    def compute_next_state(self, term: diffrax.AbstractTerm, t0: float, t1: float, y0: PyTree, args: PyTree) -> PyTree:
        """Return the solution of y' = `term`(t, y, `args`) at `t1`, from `y0` at `t0`."""

    def init(self, terms: PyTree, t0: PyTree, t1: PyTree, y0: PyTree, args: PyTree) -> None:
        """Return the solver's state, which is empty."""

    def step(
        self, terms: PyTree, t0: PyTree, t1: PyTree, y0: PyTree, args: PyTree, solver_state: None, made_jump: PyTree
    ) -> tuple[PyTree, None, dict[str, PyTree], None, PyTree]:
        """Return the solution at `t1`, with the error estimate, interpolation data and status of diffrax's protocol."""
        y1 = self.compute_next_state(terms, t0, t1, y0, args)
        return y1, None, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful

    def func(self, terms: PyTree, t0: PyTree, y0: PyTree, args: PyTree) -> PyTree:
        """Return the vector field at `t0` and `y0`."""
        return terms.vf(t0, y0, args)
