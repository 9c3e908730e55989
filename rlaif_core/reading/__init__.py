"""A user's prompts and pairs: `sources` finds the files, `formats` gives their rows, and `shapes` their messages."""
