"""Which of several named arrays are the inputs and the labels of each role."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from hpo.data.parts import ROLES, Role, infer_role, split_words
from hpo.errors import UsageError

_INPUT_WORDS = "x|xs|images?|imgs?|data|features?|feats|inputs?|samples"
_LABEL_WORDS = "y|ys|labels?|lbls?|targets?|outputs?"
_ROLE_WORDS = "train(?:ing)?|tr|val|valid|validation|dev|test(?:ing)?|te"
_KIND_WORDS = f"{_INPUT_WORDS}|{_LABEL_WORDS}"
_JOINED_WORDS = re.compile(f"({_KIND_WORDS})({_ROLE_WORDS})|({_ROLE_WORDS})({_KIND_WORDS})")
_FILLER_WORDS = re.compile(r"|set|arr|array|idx\d|ubyte|gz|np[yz]")
_SHORT_ROLES: dict[str, Role] = {"tr": "train", "te": "test"}
_ROLES_BY_PAIR_COUNT: dict[int, tuple[Role, ...]] = {1: ("train",), 2: ("train", "test"), 3: ROLES}

type Pairs = dict[Role, tuple[str, str]]
type Shape = tuple[int, ...]


@dataclass(frozen=True)
class ArrayName:
    """A name like x_train, trainY or emnist-digits-test-labels-idx1-ubyte."""

    name: str
    role: Role
    is_label: bool
    set_words: tuple[str, ...]  # the other words, which tell one data set from another
    kind_word_count: int  # x is plainer than x_data


def _find_role(word: str) -> Role | None:
    return infer_role(word) or _SHORT_ROLES.get(word)


def _split_joined_word(word: str) -> Sequence[str | None]:
    return match.groups() if (match := _JOINED_WORDS.fullmatch(word)) else [word]


def parse_array_name(name: str) -> ArrayName | None:
    words = [
        part
        for word in split_words(name)
        for part in _split_joined_word(word)
        if part and not _FILLER_WORDS.fullmatch(part)
    ]
    kinds = [word for word in words if re.fullmatch(_KIND_WORDS, word)]
    if not kinds or {"name", "names"} & set(words):
        return None
    return ArrayName(
        name,
        next(filter(None, map(_find_role, words)), "train"),
        any(re.fullmatch(_LABEL_WORDS, word) for word in kinds),
        tuple(word for word in words if word not in kinds and not _find_role(word)),
        len(kinds),
    )


def pair_arrays(
    names: Sequence[str], get_shape: Callable[[str], Shape], choice: str | None, origin: object
) -> Pairs:
    """The names of each role's inputs and labels. `choice` is the value of --arrays."""
    listed = ", ".join(names[:20]) or "nothing"
    if choice and "," in choice:
        chosen = [name.strip() for name in choice.split(",")]
        if len(chosen) not in (2, 4, 6) or not set(chosen) <= set(names):
            raise UsageError(
                f"--arrays {choice} should name one, two or three pairs of the arrays in {origin}, "
                f"which holds: {listed}."
            )
        return _assign_roles(chosen[::2], chosen[1::2])
    parsed = list(filter(None, map(parse_array_name, names)))
    sets = {
        words: pairs
        for words in sorted({name.set_words for name in parsed})
        if (pairs := _pair_by_name(name for name in parsed if name.set_words == words))
    }
    if choice:
        matches = [words for words in sets if set(split_words(choice)) <= set(words)]
        if not matches:
            raise UsageError(f"--arrays {choice} names no set in {origin}, which holds: {listed}.")
        if len(matches) == 1 or len(matches[0]) == len(split_words(choice)):
            return sets[matches[0]]
    elif () in sets or len(sets) == 1:
        pairs = sets[min(sets)]
        merged = _pair_by_name(parsed)  # as for x_test_scaled beside x_train, y_train and y_test
        return merged if len(merged) > len(pairs) else pairs
    if sets:
        options = " or ".join(f"--arrays {'-'.join(words)}" for words in sets)
        raise UsageError(f"{origin} holds several data sets. Choose one: {options}.")
    if pairs := _pair_by_name(parsed) or _pair_by_shape(names, get_shape):
        return pairs
    raise UsageError(
        f"{origin} should hold inputs and labels named like x and y, or x_train and y_train. It "
        f"holds: {listed}. Name them with --arrays INPUTS,LABELS, followed by any validation pair "
        "and test pair."
    )


def choose_input_array(names: Sequence[str], get_shape: Callable[[str], Shape]) -> str | None:
    """The array to predict from: the only one, or the test inputs, or else the training inputs."""
    if len(names) == 1:
        return names[0]
    inputs = [name for name in map(parse_array_name, names) if name and not name.is_label]
    ranks = [
        (name.role != "test", name.role != "train", len(name.set_words), name.kind_word_count)
        for name in inputs
    ]
    if ranks:
        return inputs[ranks.index(min(ranks))].name if ranks.count(min(ranks)) == 1 else None
    pairs = _pair_by_shape(names, get_shape)
    return pairs.get("test", pairs["train"])[0] if pairs else None


def _assign_roles(inputs: Sequence[str], labels: Sequence[str]) -> Pairs:
    """By their names if each has another role, else by their order."""
    roles = [infer_role(name) for name in inputs]
    named_roles = [role for role in roles if role]
    are_named = len(set(named_roles)) == len(inputs)
    pairs = zip(inputs, labels, strict=True)
    return dict(
        zip(named_roles if are_named else _ROLES_BY_PAIR_COUNT[len(inputs)], pairs, strict=True)
    )


def _pair_by_name(names: Iterable[ArrayName]) -> Pairs:
    """Empty if two names compete. A role without both arrays is omitted."""
    candidates: dict[tuple[Role, bool], list[ArrayName]] = {}
    for name in sorted(names, key=lambda name: name.kind_word_count):
        candidates.setdefault((name.role, name.is_label), []).append(name)
    for first, *others in candidates.values():
        if others and others[0].kind_word_count == first.kind_word_count:
            return {}
    return {
        role: (candidates[role, False][0].name, candidates[role, True][0].name)
        for role in ROLES
        if (role, False) in candidates and (role, True) in candidates
    }


def _pair_by_shape(names: Sequence[str], get_shape: Callable[[str], Shape]) -> Pairs:
    """For two arrays of any name, and for those that `np.savez` has numbered."""
    are_numbered = list(names) == [f"arr_{index}" for index in range(len(names))]
    if len(names) == 2:
        labels, inputs = sorted(names, key=lambda name: len(get_shape(name)))
        if len(get_shape(labels)) == 1 < len(get_shape(inputs)):
            return {"train": (inputs, labels)}
        return {"train": (names[0], names[1])} if are_numbered else {}
    if not are_numbered or len(names) not in (4, 6):
        return {}
    half = len(names) // 2
    # As Keras' loaders return them, and as scikit-learn's train_test_split does.
    orders = [(names[::2], names[1::2]), (names[:half], names[half:])]
    consistent = [
        (inputs, labels)
        for inputs, labels in orders
        if all(get_shape(x)[:1] == get_shape(y)[:1] for x, y in zip(inputs, labels, strict=True))
        and all(len({get_shape(name)[1:] for name in side}) == 1 for side in (inputs, labels))
    ]
    return _assign_roles(*consistent[0]) if len(consistent) == 1 else {}
