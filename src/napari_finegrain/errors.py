"""The exceptions that both front ends handle."""


class FinegrainError(Exception):
    """Something the user can mend. The message names the file, the cause and the remedy."""


class MissingDetailError(FinegrainError):
    """A file lacks something that the user can supply: the dock asks, the command line has an option."""

    def __init__(self, message: str, details: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.details = details  # keyword arguments of `read_stack`, such as "pixel_um" and "bands"


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
