"""The protocol that every kind of structure implements, and the plan that they share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import diffrax
import equinox as eqx

from owtjax.dynamics import Clock, Load, System
from owtjax.dynamics.integrators import Integrator
from owtjax.environment.waves import WavePlan
from owtjax.ice import IcePlan
from owtjax.simulation.case import Case
from owtjax.simulation.result import Mode

type NamedForces = dict[str, Load]  # a user's forces, under names such as "forces.0"


@dataclass(frozen=True)
class RunPlan:
    """Everything that fixes an array's shape. Cases with equal plans and static keys share one compiled program."""

    clock: Clock
    wind_sample_count: int  # of the generated turbulence
    waves: WavePlan | None
    ice: IcePlan | None = None
    mooring_substep_count: int = 0  # of dynamic lines, in each step


class StructureBuilder(eqx.Module):
    """The arrays that a case's files hold, and the methods that turn them and the case into a system.

    `plan_run` sees concrete values, and raises `InputError`. `build_system` is traced, so what it finds wrong becomes a
    fault of the run.

    Attributes:
        default_solver: The fixed-step solver that integrates this kind of structure unless the user gives another.
    """

    default_solver: ClassVar[diffrax.AbstractSolver]

    @abstractmethod
    def plan_run(self, case: Case) -> RunPlan:
        """Check the concrete values of `case`, and return the step and sample counts that they call for."""

    @abstractmethod
    def build_system(self, case: Case, plan: RunPlan, forces: NamedForces, integrator: Integrator) -> System:
        """Return the structure of `case` with its loads, the user's `forces` and its initial motion."""

    @abstractmethod
    def compute_modes(self, case: Case) -> list[Mode]:
        """Return the natural modes of `case` at rest, lowest first."""

    @abstractmethod
    def get_file_values(self, case: Case) -> dict[str, float]:
        """Return the values, by dotted key, that the files supply for keys of `case` that are left at None."""

    @abstractmethod
    def estimate_cpu_seconds(self, case: Case) -> float:
        """Return the warm run time of `case` on one core, within a factor of about two."""

    def count_field_values(self, case: Case, plan: RunPlan) -> int:
        """Return how many numbers a run of `case` holds in a generated field, beside its record."""
        return 0
