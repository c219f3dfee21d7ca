"""The error that users are meant to see."""


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and, on a new line, the fix."""
