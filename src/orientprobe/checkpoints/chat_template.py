"""Whether a checkpoint's chat template opens the model's thinking. Planning asks, so this needs no transformers."""

import re
from functools import lru_cache
from pathlib import Path

from jinja2.sandbox import ImmutableSandboxedEnvironment

from orientprobe.answers.thinking import TAG, opened_by
from orientprobe.checkpoints.setup import Setup
from orientprobe.core.files import read_json


def opens_thinking(setup: Setup) -> bool:
    return _opens_thinking(_template_in(Path(setup.processor_folder)), setup.system_prompt)


def _template_in(folder: Path) -> str:
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text(encoding="utf-8")
    for name in ("chat_template.json", "processor_config.json", "tokenizer_config.json"):
        if (folder / name).is_file() and (template := read_json(folder / name).get("chat_template")):
            return template if isinstance(template, str) else ""
    return ""


@lru_cache
def _opens_thinking(template: str, system_prompt: str | None) -> bool:
    if not TAG.search(template):
        return False
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "a question"}]}]
    if system_prompt:
        messages.insert(0, {"role": "system", "content": [{"type": "text", "text": system_prompt}]})
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    source = re.sub(r"\{%-?\s*(?:end)?generation\s*-?%\}", "", template)  # a tag of transformers' own
    try:
        chat = environment.from_string(source).render(messages=messages, add_generation_prompt=True)
    except Exception:  # it needs more of transformers. A needless rerun is better than a stale result
        return True
    return bool(opened_by(chat))
