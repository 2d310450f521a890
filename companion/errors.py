"""Every fault that a person or an operator is told about. Messages never hold chat text.

CompanionError
    BadInput, NotSignedIn, NotAllowed, NotFound, Conflict, TooLarge, TooOften: the caller can mend it
    SetupError, StorageFull, StorageUnavailable: the operator can
    ModelError: ModelUnavailable, ModelTimeout
"""


class CompanionError(Exception):
    code = "internal"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class BadInput(CompanionError):
    code = "bad_input"


class NotSignedIn(CompanionError):
    code = "not_signed_in"


class NotAllowed(CompanionError):
    code = "not_allowed"


class NotFound(CompanionError):
    code = "not_found"


class Conflict(CompanionError):
    code = "conflict"


class TooLarge(CompanionError):
    code = "too_large"


class TooOften(CompanionError):
    code = "rate_limited"


class SetupError(CompanionError):
    code = "setup"


class StorageFull(CompanionError):
    code = "storage_full"


class StorageUnavailable(CompanionError):
    code = "storage_unavailable"


class ModelError(CompanionError):
    code = "model_failed"


class ModelUnavailable(ModelError):
    code = "model_unavailable"


class ModelTimeout(ModelError):
    code = "model_timeout"
