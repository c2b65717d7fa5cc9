"""Keys: short names for all that a file was made from."""

from functools import cached_property
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from orientprobe.core.files import fingerprint

Value = TypeVar("Value")
_NOT_IN_KEY = object()
# For a field that a job needs, but that cannot change what it writes.
Unkeyed = Annotated[Value, _NOT_IN_KEY]


class Keyed(BaseModel):
    """Defaults are left out of the key, so that a new field with a default changes no key.

    Never change a default, then. tests/core/test_keys.py pins the keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    @cached_property
    def key(self) -> str:
        return fingerprint(self.identity())

    def identity(self) -> Any:
        return _essentials(self)

    def but(self, **changes: Any) -> Any:
        """Like `model_copy`, which would carry the cached key over."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def with_unkeyed(self, **changes: Any) -> Self:
        """For fields that are `Unkeyed`, so that the key need not be worked out again."""
        return self.model_copy(update=changes)


def _essentials(model: BaseModel) -> dict[str, Any]:
    fields = (
        (name, getattr(model, name), field)
        for name, field in type(model).model_fields.items()
        if _NOT_IN_KEY not in field.metadata
    )
    return {name: _plain(value) for name, value, field in fields if value != field.default}


def _plain(value: Any) -> Any:
    if isinstance(value, Keyed):
        return value.key
    if isinstance(value, BaseModel):
        return _essentials(value)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
