"""The one validator of values from flags, suites and Python."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from qbench.base.notices import InputError


class Validated(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
                raise cause from None
            rule = re.sub(r", (unable|got) .*", "", first["msg"]).replace("Input should", "must")
            rule = rule.replace("valid integer", "whole number").replace("valid ", "")
            name = cls.spelled(str(first["loc"][0]))
            raise InputError(f"{name} {rule}, not {first['input']!r}.") from None

    @classmethod
    def spelled(cls, field: str) -> str:
        """As the user writes it."""
        return field

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_write_it(cls, value: object, info: ValidationInfo) -> object:
        """1e3 is a whole number, and a path is text."""
        kind = cls.model_fields[str(info.field_name)].annotation
        if kind is int and isinstance(value, str):
            with suppress(ValueError):
                return value if value.isdecimal() else float(value)
        return str(value) if kind in (str, bool) else value
