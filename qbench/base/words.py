"""The words of a text, in any script."""

import re
import unicodedata

import regex

_LINE_BREAK_TAG = re.compile(r"<br\s*/?>")
_ASCII_WORD = re.compile(r"[a-z0-9_]+(?:'[a-z0-9_]+)*")
# Scripts written without spaces give one token a character, as emoji do.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}]"
_WORD = regex.compile(
    rf"{_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+(?:'[\w--{_UNSPACED}]+)*", regex.VERSION1
)


def words_of(text: str) -> list[str]:
    """Return the text's case-folded words, without punctuation."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
    text = _LINE_BREAK_TAG.sub(" ", text.casefold())
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)
