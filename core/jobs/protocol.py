"""The files through which a `Worker` and its process communicate, in their work directory."""

from dataclasses import dataclass
from typing import Self

from ..errors import Cancelled, InputError, JobError, MorphwrightError

CALL_FILENAME = "call"
ARGUMENTS_FILENAME = "arguments"
STATUS_FILENAME = "status"
# A dict with the function's "value" and "notices", or with a `SerialisedError` under "error".
OUTCOME_FILENAME = "outcome"

# Subclasses precede their bases.
_ERROR_CLASSES = {cls.__name__: cls for cls in (InputError, JobError, Cancelled, MorphwrightError)}


@dataclass(frozen=True)
class SerialisedError:
    """An error in transit, identified by the name of its most specific class in `core.errors`."""

    class_name: str
    message: str

    @classmethod
    def from_error(cls, error: MorphwrightError) -> Self:
        class_name = next(name for name, error_class in _ERROR_CLASSES.items() if isinstance(error, error_class))
        return cls(class_name, str(error))

    def to_error(self) -> MorphwrightError:
        return _ERROR_CLASSES[self.class_name](self.message)
