"""Everything that exists only for XLA: CPU fusion, custom primitives and device placement."""
