"""The grid of ridge regressions that a search compares.

A penalty that grows with a sample's age acts as a soft lookback. Each form of candidate is linear in its terms:

- direct: weights fitted for each lead;
- iterated: a one-step vector autoregression, rolled forward;
- state-space: the direct forecast passed through a few states, those that explain most of it (the subspace method);
- anchored: a direct or iterated forecast that moves with the target's level, and never pulls it back to its old mean.
"""

from typing import Literal, NamedTuple

from owtjax.forecast.layout import ForecastLayout

# The samples of every input; those of the targets alone; or those of every input plus the products, or plus the radial
# basis functions (`Regression.bumps`).
type TermSet = Literal["all", "own", "products", "bumps"]

HARD_LOOKBACKS = (2, 5, 10, 20, 40, 80, 160)  # samples, with a penalty that is the same at every age
SOFT_LOOKBACKS = (30, 100)  # samples, with a penalty that grows with age
MIN_LOOKBACK_RATIO = 1.3  # a lookback within this factor of the longest is left to the longest
UNIFORM_PENALTIES = (1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 1.0)
RADIAL_BASIS_PENALTIES = (1e-8, 1e-7, 1e-6, 1e-4)
MAX_ANCHORED_PENALTY = 1e-2
STATE_COUNTS = (4, 8, 16)
STATE_SPACE_PENALTIES = (1e-10, 1e-6, 1e-3)
MIN_STATE_SPACE_LOOKBACK = 20  # samples
MAX_STATE_SPACE_OUTPUTS = 300  # leads times targets


class RidgeCandidate(NamedTuple):
    """One regression's hyperparameters. The penalty on a term is penalty·(1 + age)^age_exponent per row."""

    term_set: TermSet
    penalty: float  # on scaled data
    age_exponent: int
    lookback: int  # samples
    iterated: bool = False
    states: int | None = None  # the number of states of a state-space candidate
    anchored: bool = False

    @property
    def is_linear(self) -> bool:
        """Whether its terms are samples alone."""
        return self.term_set in ("all", "own")

    @property
    def is_direct(self) -> bool:
        """Whether it has unconstrained weights for each lead."""
        return not (self.iterated or self.states or self.anchored)


def build_candidate_grid(layout: ForecastLayout, max_lookback: int) -> list[RidgeCandidate]:
    """Return the candidates for `layout` with lookbacks up to `max_lookback` samples.

    Those with the same terms and penalty are adjacent, so that they can share a Cholesky factor.
    """
    hard = _limit_lookbacks(HARD_LOOKBACKS, max_lookback)
    soft = _limit_lookbacks(SOFT_LOOKBACKS, max_lookback)
    # Each prior is a penalty, its age exponent, and the lookbacks that it is tried with.
    linear_priors = [(penalty, 0, hard) for penalty in UNIFORM_PENALTIES]
    linear_priors += [(1e-6, 2, soft), (1e-3, 2, soft), (1e-10, 4, soft[:2]), (1e-7, 4, soft[:2])]
    product_priors = [(1e-10, 0, hard[2:-2] or hard[-1:]), (1e-8, 4, soft[:2]), (1e-4, 2, soft[:2])]
    radial_basis_priors = [(penalty, 2, soft[:2]) for penalty in RADIAL_BASIS_PENALTIES]
    linear_term_sets: list[TermSet] = (
        ["all", "own"] if 0 < len(layout.target_input_columns) < layout.inputs else ["all"]
    )
    target_term_set = linear_term_sets[-1]
    targets_are_inputs = len(layout.target_input_columns) == len(layout.targets)

    candidates = []
    if targets_are_inputs:
        candidates.append(RidgeCandidate(target_term_set, 1.0, 1, lookback=1, anchored=True))  # persistence
    for term_set in linear_term_sets:
        for direct in _expand_priors(term_set, linear_priors):
            candidates.append(direct)
            if term_set == "all" or targets_are_inputs:
                candidates.append(direct._replace(iterated=True))
            if term_set == target_term_set and targets_are_inputs and direct.penalty <= MAX_ANCHORED_PENALTY:
                candidates += [direct._replace(anchored=True), direct._replace(anchored=True, iterated=True)]
            candidates += _list_state_space_forms(direct, output_count=layout.horizon * len(layout.targets))
    return candidates + _expand_priors("products", product_priors) + _expand_priors("bumps", radial_basis_priors)


def _limit_lookbacks(lookbacks: tuple[int, ...], max_lookback: int) -> list[int]:
    """Return the `lookbacks` that are well below `max_lookback`, followed by `max_lookback`."""
    return [lookback for lookback in lookbacks if MIN_LOOKBACK_RATIO * lookback < max_lookback] + [max_lookback]


def _expand_priors(term_set: TermSet, priors: list[tuple[float, int, list[int]]]) -> list[RidgeCandidate]:
    """Return a direct candidate on `term_set` for each lookback of `priors`: (penalty, age exponent, lookbacks)."""
    return [
        RidgeCandidate(term_set, penalty, exponent, lookback)
        for penalty, exponent, lookbacks in priors
        for lookback in lookbacks
    ]


def _list_state_space_forms(direct: RidgeCandidate, output_count: int) -> list[RidgeCandidate]:
    """Return the state-space forms worth trying of a `direct` candidate with `output_count` leads times targets."""
    if direct.lookback < MIN_STATE_SPACE_LOOKBACK or direct.penalty not in STATE_SPACE_PENALTIES:
        return []
    counts = [count for count in STATE_COUNTS if 2 * count < output_count <= MAX_STATE_SPACE_OUTPUTS]
    return [direct._replace(states=count) for count in counts]
