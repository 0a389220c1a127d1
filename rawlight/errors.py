"""The errors that a user can mend. The command line prints each as a message, with no traceback."""


class UserError(Exception):
    """A failure that the user can mend."""


class InputError(UserError):
    """A file, config or argument is wrong. The message names the place and the cause."""


class WriteError(InputError, OSError):
    """An output cannot be written, as on a full disk."""
