"""The types that every section of `models.yaml` is made of."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    WithJsonSchema,
)

from perfgate.zoo import spelling


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("remove the NUL character")
    return text


def portable_path(text: str) -> str:
    """Spell a path with forward slashes, so that a zoo written on Windows works anywhere."""
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError("double quotes turn a backslash into an escape; use single quotes")
    return text.replace("\\", "/")


def _argument_list(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("no shell runs it, so write a list of arguments: [./bench.sh, --fast]")
    return value


Text = Annotated[str, AfterValidator(_without_nul), WithJsonSchema({"type": ["string", "number"]})]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_without_nul)
]
PortablePath = Annotated[Name, AfterValidator(portable_path)]
Keyword = BeforeValidator(spelling.as_keyword)
NonEmpty = Field(min_length=1)
Arguments = Annotated[tuple[Text, ...], NonEmpty, BeforeValidator(_argument_list)]
Number = Annotated[int | float, PlainValidator(spelling.parse_number, json_schema_input_type=float)]
Size = Annotated[NonNegativeInt, BeforeValidator(spelling.as_whole_number)]
Count = Annotated[PositiveInt, BeforeValidator(spelling.as_whole_number)]
OrPercentage = BeforeValidator(spelling.as_share, json_schema_input_type=float | str)
Percentage = Annotated[
    float,
    PlainValidator(
        spelling.parse_percentage, json_schema_input_type=Annotated[str, Field(pattern="%$")]
    ),
    PlainSerializer(spelling.format_percentage),
]
Threshold = Annotated[Percentage, AfterValidator(spelling.check_threshold)]


def one_or_more(item: Any) -> BeforeValidator:
    """Lets a single value stand for a list of one."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=item | list[item],
    )


def one_or_list(item: Any) -> BeforeValidator:
    """Keeps a list of one apart from a single value, since only a list shows in the id."""
    one, many = TypeAdapter(item), TypeAdapter[Any](Annotated[tuple[item, ...], NonEmpty])
    return BeforeValidator(
        lambda value: (many if isinstance(value, list | tuple) else one).validate_python(value)
    )


class Section(BaseModel):
    """A mapping in the zoo. A key that it does not know is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
