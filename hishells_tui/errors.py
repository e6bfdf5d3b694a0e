"""The one kind of error that a user can mend."""


class UserError(Exception):
    """Its message names what is wrong and how to mend it. Front ends show it without a traceback."""
