"""Failures whose message names the cause and the remedy, and so needs no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class RlaifError(Exception):
    """A run could not finish."""

    exit_status = 1


class InputError(RlaifError):
    """The settings, a file or a model that the user named cannot be used."""

    exit_status = 2


@contextmanager
def explained() -> Iterator[None]:
    """A full disk or a forbidden folder can surface at any write, and is no fault of the code."""
    try:
        yield
    except OSError as error:
        raise RlaifError(
            f"Cannot read or write a file: {error}. Check the disk's free space and permissions, then run again; "
            "finished work is kept."
        ) from error
