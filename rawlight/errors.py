"""The package's own errors. The command line prints each as one message, with no traceback."""


class InputError(Exception):
    """A file or an argument is wrong. The message names the cause, and what to do."""


class WriteError(InputError):
    """An output cannot be written, as on a full disk."""
