"""The errors that users see. Each message is one line: the cause, then the mend."""


class AmosError(Exception):
    """Something ran and failed. The command line exits with status 1."""


class InputError(AmosError, ValueError):
    """The request itself is wrong. The command line exits with status 2."""
