"""One exception for each kind of failure that the command reports."""


class CudapinWarning(UserWarning):
    """Something that the command warned of, although it may have succeeded."""


class Error(Exception):
    """A failure, and what to do about it."""

    kind = "unknown"

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class RequestError(Error):
    """An argument, a variable or a version is not valid, or what it asks for does not exist."""

    kind = "request"


class LockError(Error):
    """The lock is absent, damaged or out of date."""

    kind = "lock"


class DownloadError(Error):
    """No source gave a file."""

    kind = "download"


class IntegrityError(Error):
    """Bytes are not those that were pinned or recorded."""

    kind = "integrity"


class ArchiveError(Error):
    """An archive is damaged or unsafe."""

    kind = "archive"


class TreeError(Error):
    """A tree would be incomplete, or cannot be written or read."""

    kind = "tree"


class NotFoundError(Error):
    """An installed library or a local installation was not found."""

    kind = "not_found"


class AuditError(Error):
    """A wheel fails the audit."""

    kind = "audit"


class OperatingSystemError(Error):
    """The operating system refused, for example because a disk is full."""

    kind = "io"


BY_KIND = {error.kind: error for error in Error.__subclasses__()}
