"""The `rlaif` command."""
