"""The errors that clusterql raises on purpose."""


class InputError(ValueError):
    """Bad input. The text reaches the user as it is, so it names the cause and the fix."""


class Cancelled(Exception):
    """The user stopped a running fit."""
