"""The judge modes, each a function from cases to verdicts or scores on top of an engine."""
