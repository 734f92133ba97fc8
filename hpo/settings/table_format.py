"""The flags that overrule what is detected in a table's file."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from hpo.documents import Document

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class TableFormat(Document):
    encoding: str | None = Field(
        None, description="A text file's encoding, such as cp1252. Default: detected."
    )
    delimiter: str | None = Field(
        None, description="The character between cells, or tab, or space. Default: detected."
    )
    sheet: str | None = Field(
        None, description="The workbook's sheet. Default: the one that has the columns."
    )
    header_row: Annotated[int, Field(ge=0)] | None = Field(
        None, description="The line with the column names, or 0 for none. Default: detected."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, for numbers such as 1,234. Default: detected."
    )
    date_format: str | None = Field(
        None, description="The strptime format of dates, such as %d/%m/%Y. Default: detected."
    )

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError("should be a text encoding, such as utf-8 or cp1252") from None
        return value

    @field_validator("delimiter")
    @classmethod
    def _resolve_delimiter(cls, value: str | None) -> str | None:
        if value is not None:
            value = _DELIMITER_NAMES.get(value.lower(), value)
            if len(value) != 1 or value in '"\r\n':
                raise ValueError("should be one character other than a quote, or tab, or space")
        return value


DETECTED_FORMAT = TableFormat.model_construct()
