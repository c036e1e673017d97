"""Where files meet computation."""
