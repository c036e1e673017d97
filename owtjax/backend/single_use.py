"""Compilation of programs that run once, for which XLA's optimisation takes longer than it saves."""

from functools import partial

import jax

jit_for_single_use = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
