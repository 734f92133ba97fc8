"""The categories of a text column, and the category that each cell belongs to."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from hpo.column import Column
from hpo.data.cells import Cells, factorize_cells
from hpo.data.dataset import Array
from hpo.data.number_syntax import NULL_WORDS
from hpo.data.rules import RULES

BASE_CATEGORIES = 100  # any column may have so many; beyond them, a category must recur
_MIN_WORD_LENGTH = 3  # shorter codes may differ in letter case alone
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u2013", "''-")


@dataclass(frozen=True)
class Vocabulary:
    categories: tuple[str, ...]
    indexed_count: int  # as in `Column`
    spellings: tuple[tuple[str, str], ...]  # other cells that mean a category, and that category
    variant: str | None  # one that differs from its category in more than spaces and accents
    rare_share: float  # of the rows, whose values got no category


def build_vocabulary(
    values: Array, cells: Cells, rows: Array, max_one_hot_count: int
) -> Vocabulary:
    """The `BASE_CATEGORIES` commonest values of `rows`, and all others that recur."""
    distinct, codes = cells.distinct, cells.codes[rows]
    counts = np.bincount(codes)
    interprets_cells = RULES.get().interprets_cells
    by_frequency = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    texts = {
        distinct[index]: int(counts[index])
        for index in by_frequency
        if _fits_vocabulary(distinct[index])
        and not (interprets_cells and distinct[index] in NULL_WORDS)
    }
    # `Oslo`, `OSLO` and `oslo.` are one category, in the commonest spelling.
    commonest: dict[str, str] = {}
    meanings = {}
    for text in texts:
        is_word = interprets_cells and sum(map(str.isalpha, text)) >= _MIN_WORD_LENGTH
        meanings[text] = commonest.setdefault(_build_match_key(text), text) if is_word else text
    candidates = list(dict.fromkeys(meanings.values()))
    extra = [text for text in candidates[BASE_CATEGORIES:] if interprets_cells and texts[text] > 1]
    kept = candidates[:BASE_CATEGORIES] + extra
    categories, indexed = set(kept), kept[max_one_hot_count:]
    meanings = {text: meaning for text, meaning in meanings.items() if meaning in categories}
    spellings = [
        (cell, meanings[distinct[code]])
        for cell, code in dict(zip(values[rows].tolist(), codes.tolist(), strict=True)).items()
        if isinstance(cell, str)
        and cell not in categories
        and distinct[code] in meanings
        and _fits_vocabulary(cell)
    ]
    return Vocabulary(
        categories=(*sorted(kept[:max_one_hot_count]), *sorted(indexed)),
        indexed_count=len(indexed),
        spellings=tuple(sorted(spellings)),
        variant=min(meanings.keys() - categories, default=None),
        rare_share=sum(count for text, count in texts.items() if text not in meanings) / len(rows),
    )


def match_categories(values: Array, column: Column) -> Array:
    """Each cell spelled as the category that it matches, if any, and "" if it is missing."""
    exact = {category: category for category in column.categories or ()}
    build_key = _build_format_1_match_key if column.format_version == 1 else _build_match_key
    similar = {build_key(category): category for category in exact}
    if column.format_version > 1:
        exact = dict.fromkeys(NULL_WORDS, "") | exact
    distinct, codes = factorize_cells(values)
    matched = [
        exact[text] if text in exact else similar.get(build_key(text), text) for text in distinct
    ]
    return np.array(matched, object)[codes]


def _build_match_key(text: str) -> str:
    """The code 01010 becomes 1010 in a spreadsheet, and 1010.0 beside missing values."""
    key = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_PUNCTUATION)
    key = key.removesuffix(".0").removesuffix(".") or key
    return key.lstrip("0") or "0" if key.isdigit() else key


def _build_format_1_match_key(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().removesuffix(".0")


def _fits_vocabulary(word: str) -> bool:
    """Keras saves one word per line, and reserves [UNK]."""
    return word.splitlines() == [word] and "\0" not in word and word != "[UNK]"
