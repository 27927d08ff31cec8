"""The one exception that users are meant to see."""

INVALID_PARAMETER = "22023"
BAD_DATA = "22000"
NOT_READY = "55000"
NOT_ALLOWED = "42501"
UNDEFINED_COLUMN = "42703"
UNDEFINED_TABLE = "42P01"
WRONG_TYPE = "42804"
OVER_LIMIT = "54000"
UNSUPPORTED = "0A000"
SERIALIZATION = "40001"
DEPENDENTS_EXIST = "2BP01"
LOCK_NOT_AVAILABLE = "55P03"


class SolidError(Exception):
    """A fault that the user can mend. SQL and the command show it without a traceback."""

    def __init__(self, message: str, hint: str | None = None, sqlstate: str = INVALID_PARAMETER) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.sqlstate = sqlstate
