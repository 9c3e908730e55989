"""rlaif against its peers, in turn, on the same models, prompts and precision. docs/speed.md has the method."""
