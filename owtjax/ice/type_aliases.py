"""Type aliases of the ice models."""

from jaxtyping import Array, Float, Scalar

type RealScalar = Scalar | float  # concrete or traced
type HorizontalVector = Float[Array, "2"]  # x and y
