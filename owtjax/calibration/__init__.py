"""Parameter estimation from records: objectives, the least-squares search and confidence intervals."""
