"""How a run is divided in time: into blocks, samples and steps."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.backend.fusion import MAX_CHUNK_LENGTH

BLOCK_COUNTS = range(30, 101)  # a progress bar moves once a block
LONG_BLOCK_MULTIPLE = 32  # a block longer than a fused chunk is a multiple of this, so that it divides into chunks


@dataclass(frozen=True)
class Clock:
    """The counts that fix the time loop's shapes. Time is an integer index times a step, so it holds in float32."""

    sample_count: int  # recorded, the first at time zero
    sample_rate: float  # Hz
    steps_per_sample: int

    @property
    def step(self) -> float:
        """The solver's step in s."""
        return 1 / (self.sample_rate * self.steps_per_sample)

    @property
    def block_count(self) -> int:
        """The number of equal blocks that cover the run: the one that overshoots its end least."""
        if self.sample_count <= BLOCK_COUNTS[0]:
            return self.sample_count
        return min(BLOCK_COUNTS, key=lambda count: count * self._compute_block_length(count))

    @property
    def samples_per_block(self) -> int:
        """The number of samples in each block."""
        return self._compute_block_length(self.block_count)

    @property
    def padded_sample_count(self) -> int:
        """The number of samples that are computed, which is `sample_count` rounded up to whole blocks."""
        return self.block_count * self.samples_per_block

    def compute_sample_times(self) -> Float[Array, " padded_samples"]:
        """Return the time in s of each computed sample. A `Sampled` table has a row for each."""
        return jnp.arange(self.padded_sample_count) / self.sample_rate

    def _compute_block_length(self, block_count: int) -> int:
        """Return the fewest samples per block with which `block_count` blocks cover the run."""
        length = math.ceil(self.sample_count / block_count)
        return length if length <= MAX_CHUNK_LENGTH else LONG_BLOCK_MULTIPLE * math.ceil(length / LONG_BLOCK_MULTIPLE)
