"""Finds where a text names the options of a question, by their letters or in their words."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orientprobe.answers.quantities import NUMBER_WORDS, value_of


class Mention(NamedTuple):
    start: int
    end: int
    option: int
    is_letter: bool
    is_own_name: bool = False  # the option's words are just its letter


class _Token(NamedTuple):
    word: str
    start: int
    end: int


_TOKEN = re.compile(
    r"(?P<unsaid>\^ ?\{?\\circ|-?\bdeg(?:rees?)?\b|</?[a-z]+>|^ *- )|(?P<way>\b(?:counter|anti)[- ]?clockwise)"
    r"|(?P<number>\d{1,3}(?:,(?:\\!)?\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<!\w)\.\d+)"
    rf"|(?P<spelled>(?!one (?!hundred|eighty)){NUMBER_WORDS.pattern}(?!-[a-z]))"
    r"|\\[a-z]+|[a-z]+(?:['’-][a-z]+)*|[^\W_]|\} ?\{|(?<=[\d)] )\*(?= )|(?<=\d)[*:](?=\d)|[-−+×÷/=≈<>√^&]",
    re.IGNORECASE | re.MULTILINE,
)
_SAME = {"}{": "/", "} {": "/", "−": "-", "≈": "=", "*": "×", "&": "and", r"\times": "×", r"\cdot": "×"}
_SAME |= {r"\sqrt": "√", r"\pi": "π", r"\approx": "=", r"\div": "÷"}
_LAYOUT = re.compile(r"\\(?:[dt]?frac|text\w*|math\w+|boxed|fbox|left|right|quad|displaystyle|circ)|the")
_OPERATORS = {*"-+×÷/√^:"}
_LETTER = re.compile(
    r"(?<![A-Za-z\d\\^∠△⊙°-])(?<![A-Za-z\d][_'’])(?<!\b[a-z]\.)(?<![^A-Z]/)[A-Za-z]"
    r"(?![A-Za-z\d^]|[-_.'’/][a-z\d{])"
)
# "A" and "I" are words too, unless what follows is about them.
_IS_A_WORD = re.compile(
    r"I (?!(?:is|or|and)\b)[a-z]"
    r"|A (?!(?:is|or|and|as|has|was|because|since|with|which|would|does|seems|fits|matches|shows)\b)[*\"]*[a-z\d]"
    r"|[a-z](?![).,*}$\"'<]|[^\S\n]*(?:\n|$))"
)


def mentions_in(text: str, options: Sequence[str], letters: Sequence[str]) -> list[Mention]:
    """In order. The words that follow a letter, as in "(B) 90 degrees", are part of its mention."""
    found: list[Mention] = []
    for each in sorted([*_letters_in(text, options, letters), *_words_in(text, options, letters)]):
        if found and each.start < found[-1].end:  # as the letter in "vitamin C"
            if not each.is_letter:
                found[-1] = each
        elif found and found[-1].is_letter and _spells_out(text, found[-1], each, options):
            found[-1] = found[-1]._replace(end=each.end)
        else:
            found.append(each)
    return found


def _spells_out(text: str, letter: Mention, following: Mention, options: Sequence[str]) -> bool:
    if following.is_letter and text[following.start] != options[letter.option].strip("() "):
        return False
    gap = text[letter.end : following.start]
    return not re.search(r"\n|\.\s.*\S", gap[:20]) and all(token.word == "-" for token in _tokens(gap))


def _letters_in(text: str, options: Sequence[str], letters: Sequence[str]) -> Iterator[Mention]:
    for found in _LETTER.finditer(text):
        is_called_one = text[max(found.start() - 7, 0) : found.start()].lower() in ("option ", "choice ")
        if found[0].upper() in letters and (is_called_one or not _IS_A_WORD.match(text, found.start())):
            option = letters.index(found[0].upper())
            yield Mention(*found.span(), option, is_letter=True, is_own_name=options[option] == found[0])


def _tokens(text: str) -> list[_Token]:
    """With one spelling for each number and sign, and without Markdown, LaTeX or the unit of angles."""
    tokens = []
    for found in _TOKEN.finditer(text):
        word = found[0].lower()
        if found["number"]:
            word = repr(float(re.sub(r"[^\d.]", "", word)))
        elif found["spelled"]:
            word = repr(float(value_of(word)))
        elif found["way"]:
            word = "counterclockwise"
        elif len(word) > 3 and word.isalpha():
            word = word.removesuffix("s")
        if not (found["unsaid"] or _LAYOUT.fullmatch(word)):
            tokens.append(_Token(_SAME.get(word, word), *found.span()))
    return tokens


def _cores(options: Sequence[str]) -> list[list[str]]:
    """Without the words that all share, since a model says "8" for "8 cm"."""
    words = [[token.word for token in _tokens(option)] for option in options]
    start = len(os.path.commonprefix(words))
    end = len(os.path.commonprefix([each[start:][::-1] for each in words]))
    cores = [each[start : len(each) - end] for each in words]
    unit = end if end and words[0][-end].isalpha() else 0  # which may have a power
    is_formula = any(_OPERATORS.intersection(each[: len(each) - unit]) for each in words)
    return words if is_formula or any(len("".join(each)) < 2 for each in cores) else cores


def _words_in(text: str, options: Sequence[str], letters: Sequence[str]) -> Iterator[Mention]:
    cores, tokens = _cores(options), _tokens(text)
    words = [token.word for token in tokens]
    by_first_word: dict[str, list[int]] = {}
    for option in sorted(range(len(cores)), key=lambda option: -len(cores[option])):
        core = cores[option]
        if core and cores.count(core) == 1 and " ".join(core).upper() not in letters:
            by_first_word.setdefault(core[0], []).append(option)
    end = 0
    for at, word in enumerate(words):
        for option in by_first_word.get(word, ()) if at >= end else ():
            if words[at : at + len(cores[option])] == cores[option]:
                end = at + len(cores[option])
                if not _is_part_of_something(text, tokens, at, end):
                    yield Mention(tokens[at].start, tokens[end - 1].end, option, is_letter=False)
                break


def _is_part_of_something(text: str, tokens: list[_Token], first: int, end: int) -> bool:
    """As the numbers of a sum are, and "no" in "no sky"."""
    start, stop = tokens[first].start, tokens[end - 1].end
    before = tokens[first - 1] if first and "\n" not in text[tokens[first - 1].end : start] else None
    after = tokens[end] if end < len(tokens) and "\n" not in text[stop : tokens[end].start] else None
    if tokens[end - 1].word in ("no", "a"):
        return bool(re.match(r" (?!(?:or|and|is|because|it|the|this|there)\b)[a-z\d]", text[stop : stop + 10]))
    if before and before.word in _OPERATORS and (before.end == start or tokens[first].word[0].isdigit()):
        return before.word != "-" or before.end == start or (first > 1 and tokens[first - 2].word[0].isdigit())
    if before and before.word[0].isdigit() and tokens[first].word in ("√", "π"):
        return True
    if not after or not (tokens[end - 1].word[0].isdigit() or len(tokens[end - 1].word) == 1):
        return False
    if re.match(r" ?[a-z]{1,2} [-+×/] \d", text[stop : stop + 9]):  # with a unit
        return True
    follows = tokens[end + 1].word if end + 1 < len(tokens) else " "
    return (
        after.word in _OPERATORS - {"-"} | {"π"}
        or after.word[0] == "\\"
        or (after.word == "-" and follows[0].isdigit())
    )
