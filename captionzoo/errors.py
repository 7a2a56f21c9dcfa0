"""Errors that a user can mend. The command line prints them as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the file, row or option, and the mend."""

    exit_status = 1


class UsageError(UserError):
    """A wrong option or name."""

    exit_status = 2


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, with the likeliest one."""
    choices = list(known)
    guess = "".join(f' Did you mean "{match}"?' for match in difflib.get_close_matches(name, choices, n=1))
    return UsageError(f'Unknown {kind} "{name}".{guess} Choose from: {", ".join(choices)}.')
