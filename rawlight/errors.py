"""The package's own error. The command line prints it as one message, with no traceback."""


class InputError(Exception):
    """A file or an argument is wrong. The message names the cause, and what to do."""
