"""Wind, waves and current."""
