"""Reading and writing the YAML behind spaces, study files and configs."""

import difflib
import io
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from hpo.decoding import detect_encoding
from hpo.errors import UsageError
from hpo.files import expand_path

MAX_BYTES = 256_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases expanded
MAX_CHARACTERS = 4_000_000  # in all scalars, with aliases expanded
MAX_NUMBER_LENGTH = 100  # converting a long integer takes quadratic time
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")

_CODE_FENCE = re.compile(r"(?m)^```\w* *$")
_SPACE = "[ \u00a0\u202f\u3000]"
_SPACES_AT_SYNTAX = re.compile(
    rf"(?m)(?:^|(?<=[:,\[{{-])){_SPACE}+|(?<!{_SPACE}){_SPACE}++(?=[#\]}}]|$)"
)
_CURLY_QUOTED = re.compile(
    r"(?m)([:,-] +|[\[{])[\u2018\u201c\u201e]([^'\"\n\u2018-\u201e]*)[\u2019\u201c\u201d]"
    r"(?= *(?:[,\]}#]|$))"
)

_PACKAGE = Path(__file__).parent
# A wheel carries the checkout's search_spaces/ and studies/recipes/ inside the package.
_SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


class Document(BaseModel):
    """A value that users write: unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        defer_build=True,
    )


def list_built_in_files(directory: str) -> dict[str, Path]:
    """The YAML files that come with hpo in `directory`, by name."""
    return {path.stem: path for path in sorted((_SHIPPED / directory).glob("*.yaml"))}


def find_document(reference: str, directory: str, kind: str) -> Path:
    """The shipped file of that name, or else the user's file at that path."""
    built_in = list_built_in_files(directory)
    path = built_in.get(reference.lower(), expand_path(reference))
    if not path.is_file():
        raise UsageError(f"No {kind} {reference!r}: give a file or one of {', '.join(built_in)}.")
    return path


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path}: a YAML file may have at most {MAX_BYTES:,} bytes.")
    try:
        # Detection would add its import to the start of every run with a built-in space.
        is_built_in = path.parent == _SHIPPED / "search_spaces"
        text = content.decode("utf-8" if is_built_in else detect_encoding(content))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not readable as text ({error}). Save it as UTF-8.") from error
    document = parse_yaml(_clean_pasted_text(text), str(path))
    if not isinstance(document, dict):
        raise UsageError(f"{path}: expected `key: value` lines.")
    return {str(key): value for key, value in document.items()}


def _clean_pasted_text(text: str) -> str:
    """Undoes what web pages, chats and editors do to YAML's syntax. Line numbers are unchanged."""
    text = _CODE_FENCE.sub("", io.StringIO(text, newline=None).read())
    text = _SPACES_AT_SYNTAX.sub(lambda match: " " * len(match[0]), text)
    text = _CURLY_QUOTED.sub(r"\1'\2'", text)
    # Beside spaces, the width of a tab is ambiguous.
    if not re.search(r"(?m)^\t* +[^\s#]", text):
        text = re.sub(r"(?m)^\t+", lambda match: "  " * len(match[0]), text)
    return text


def parse_yaml(content: bytes | str, source: str) -> Any:
    try:
        # Construction expands merge keys, so the limits are checked on the node graph before it.
        if (root := _create_reader().compose(content)) is not None:
            _check_expanded_size(root, source)
        return _create_reader().load(content)
    except MaxDepthExceededError as error:
        raise UsageError(f"{source}: nested more than {MAX_DEPTH} levels deep.") from error
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        hint = " Indent with spaces, not tabs." * ("'\\t'" in error.problem)
        raise UsageError(f"{source}, line {line}: {error.problem}.{hint}") from error
    # ruamel.yaml raises the built-in errors for a wrong tag, key or %YAML directive.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        raise UsageError(f"{source}: not readable as YAML: {error!s:.200}") from error


def _create_reader() -> YAML:
    reader = YAML(typ="safe", pure=True)  # YAML 1.2, where 1e-3 is a number
    reader.max_depth = MAX_DEPTH
    return reader


def _check_expanded_size(root: Node, source: str) -> None:
    """Visits each node once per alias that leads to it, and stops at the first exceeded limit."""
    pending, value_count, character_count = [(root, 1)], 0, 0
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise UsageError(f"{source}: its aliases expand to over {MAX_DEPTH} levels deep.")
        if isinstance(node, ScalarNode):
            character_count += len(node.value)
            if node.tag in _NUMBER_TAGS and len(node.value) > MAX_NUMBER_LENGTH:
                raise UsageError(
                    f"{source}, line {node.start_mark.line + 1}: a number may have at most "
                    f"{MAX_NUMBER_LENGTH} characters."
                )
        else:
            value_count += len(node.value)
            children = chain(*node.value) if isinstance(node, MappingNode) else node.value
            pending.extend((child, depth + 1) for child in children)
        if value_count > MAX_VALUES:
            raise UsageError(f"{source}: its aliases expand to over {MAX_VALUES:,} values.")
        if character_count > MAX_CHARACTERS:
            raise UsageError(f"{source}: its aliases expand to over {MAX_CHARACTERS:,} characters.")


def dump_yaml(document: Mapping[str, Any]) -> str:
    writer = YAML(typ="safe", pure=True)
    writer.version = (1, 1)  # spells 1.0e-05 and 'off' so that 1.1 and 1.2 readers agree
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    text = io.StringIO()
    writer.dump(dict(document), text)
    return text.getvalue()


def format_unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """The error message for a `name` that is not in `valid`."""
    options = list(valid)
    matches = difflib.get_close_matches(str(name).lower(), options, n=1)
    hint = f" Did you mean {matches[0]}?" if matches else ""
    return f"unknown {kind} {name!r}.{hint} Valid: {', '.join(options) or 'none'}"


def validate_document[D: BaseModel](
    model: type[D],
    values: Mapping[str, Any],
    source: str = "",
    format_key: Callable[[str], str] = str,
) -> D:
    """`values` as a `model`, or one error that names the source, the key and the value."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        keys = [str(part) for part in first["loc"]]
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if first["type"] == "extra_forbidden":
            problem = format_unknown_name("key", keys[-1], _list_keys(model, keys[:-1]))
        elif first["type"] == "missing":
            problem = f"{'.'.join(keys)} is missing"
        elif keys:
            problem = f"{format_key('.'.join(keys))}: {reason}, not {first['input']!r:.80}"
        else:
            problem = reason
        raise UsageError(f"{source}: {problem}." if source else f"{problem}.") from error


def _list_keys(model: type[BaseModel], path: list[str]) -> list[str]:
    for key in path:
        nested = model.model_fields[key].annotation
        if not (isinstance(nested, type) and issubclass(nested, BaseModel)):
            break
        model = nested
    return [field.alias or name for name, field in model.model_fields.items()]
