"""A model's private thinking, which is no part of its answer."""

import re

_NAME = r"(?:think(?:ing)?|thought|reasoning|scratchpad)"
_OPENS = rf"<{_NAME}>|◁think▷|\[think\]"
TAG = re.compile(rf"(?P<opens>{_OPENS})|</{_NAME}>|◁/think▷|\[/think\]", re.IGNORECASE)


def opened_by(chat: str) -> str:
    """The tag with which a rendered prompt ends, if it opens the thinking, and the white space after it."""
    tag = _last_tag(chat)
    return chat[tag.start() :] if tag and tag["opens"] and not chat[tag.end() :].strip() else ""


def _last_tag(text: str) -> re.Match[str] | None:
    return next(reversed(list(TAG.finditer(text))), None)


def is_thinking(text: str) -> bool:
    """Whether it ends inside its thinking."""
    return bool((tag := _last_tag(text)) and tag["opens"])


def answer_start(text: str) -> int:
    """Where the thinking is over. A text that starts inside it has only the closing tag."""
    tag = _last_tag(text)
    return 0 if not tag else len(text) if tag["opens"] else tag.end()


def through_thinking(text: str) -> str:
    """All up to where the answer would start, with the thinking closed if the model did not close it."""
    if not (tag := _last_tag(text)):
        return ""
    if tag["opens"]:
        return f"{text}\n{tag[0][0]}/{tag[0][1:]}\n\n"
    answer = text[tag.end() :].lstrip()
    return text.removesuffix(answer) if len(text) > tag.end() else f"{text}\n\n"


def without_thoughts(text: str) -> str:
    """With nothing between the tags."""
    first, last = TAG.search(text), _last_tag(text)
    if not (first and last and first["opens"] and text[first.end() : last.start()].strip()) or last["opens"]:
        return text
    return f"{text.removesuffix(text[first.end() :].lstrip())}\n{text[last.start() :]}"
