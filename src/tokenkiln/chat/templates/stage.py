"""The stage `template`: find a chat template, and learn how it meets the tokenizer."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.chat.read.conversation import Json
from tokenkiln.chat.read.reasoning import TAGS
from tokenkiln.chat.templates.capabilities import FULL, PLAIN, SIMPLEST, find_abilities, sample
from tokenkiln.chat.templates.control_tokens import TAG, Controls
from tokenkiln.chat.templates.rendering import ChatFormat, Renderer
from tokenkiln.chat.templates.sandbox import compile_template
from tokenkiln.chat.templates.template import Abilities, ChatTemplate
from tokenkiln.chat.templates.vocabulary import adapt
from tokenkiln.records.rows import BadRow
from tokenkiln.store.files import read_json
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry
from tokenkiln.tokenizers.definition import (
    ROLES,
    read_settings,
)
from tokenkiln.tokenizers.encoder import FOLDER, Encoder, Tokenizer

BUILT_IN = ("chatml", "llama3", "cortex")
TEMPLATE_FILE = f"{FOLDER}/chat_template.jinja"
NAMED_TEMPLATES = f"{FOLDER}/additional_chat_templates"


def preparation(
    setting: str | None,
    variables: Mapping[str, Any],
    tokenizer: Tokenizer,
    ordinary: Sequence[str] = (),
) -> Job:
    """The job that prepares a `chat_template` for a tokenizer, to which `ordinary` were added."""
    source, facts = _read_template(setting, tokenizer), tokenizer.facts
    spelling_of = {number: token for token, number in facts["special_tokens"].items()}
    named = {
        f"{role}_token": spelling_of.get(number) or tokenizer.encoder.decode([number])
        for role in ROLES
        if f"{role}_token" in source or role == "eos"
        if (number := facts[f"{role}_token_id"]) is not None
    }
    specials = {name: facts[f"{role}_id"] for role, name in named.items()} | facts["special_tokens"]
    template = ChatTemplate(source, named | dict(variables))
    files = tokenizer.files | tokenizer.with_own_class
    loading = {"files": files, "transformers": version("transformers")}
    return prepare(template, tokenizer.encoder, specials, list(ordinary), loading).about(
        Path(setting or "own").name
    )


def chat_format(job: Job, prepared: Entry, *, drop_unsupported: bool) -> ChatFormat:
    facts, encoder = prepared.facts, job.arguments["encoder"]
    if facts["engine"]:
        encoder = replace(encoder, prepared=prepared.path, **facts["engine"])
    return ChatFormat(
        replace(job.arguments["template"], abilities=Abilities(**facts["abilities"])),
        Controls(facts["controls"], tuple(facts["strip_left"]), tuple(facts["strip_right"])),
        encoder,
        tuple(facts["text_markers"]),
        facts["first_prefix"],
        drop_unsupported,
    )


def _read_template(setting: str | None, tokenizer: Tokenizer) -> str:
    if setting is None:
        return _own_template(tokenizer)
    path = Path(__file__).with_name(f"{setting}.jinja") if setting in BUILT_IN else Path(setting)
    try:
        source = path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise RecipeError(
            f"`chat_template` is {setting!r:.200}, which is neither built in nor a readable UTF-8 "
            f"file. {suggestion(setting, BUILT_IN)}"
        ) from error
    if path.suffix == ".json" and not (source := _in_settings(read_json(path))):
        raise RecipeError(f"{setting} has no key `chat_template`. Give a .jinja file instead.")
    return source


def _own_template(tokenizer: Tokenizer) -> str:
    files = {"default": TEMPLATE_FILE, "tool_use": f"{NAMED_TEMPLATES}/tool_use.jinja"}
    if TEMPLATE_FILE in tokenizer.files:
        present = {
            name: tokenizer.files[path] for name, path in files.items() if path in tokenizer.files
        }
        return _as_one({name: file.path.read_text("utf-8-sig") for name, file in present.items()})
    folder = tokenizer.encoder.prepared / FOLDER
    if source := _in_settings(read_settings(folder) | read_json(folder / "chat_template.json")):
        return source
    raise RecipeError(
        f"The tokenizer {tokenizer.name} has no chat template. "
        f"Set `chat_template` to a .jinja file, or to one of: {', '.join(BUILT_IN)}."
    )


def _in_settings(settings: Json) -> str:
    found = settings.get("chat_template")
    if isinstance(found, list):
        found = {each.get("name"): each.get("template") for each in found}
    return _as_one(found if isinstance(found, dict) else {"default": found})


def _as_one(named: Json) -> str:
    """One template that chooses as transformers does: `tool_use` for a row with tools."""
    plain, with_tools = named.get("default"), named.get("tool_use")
    if not isinstance(plain, str) or not isinstance(with_tools, str):
        return plain if isinstance(plain, str) else ""
    # Jinja drops the newline that ends a template, and the one after a tag.
    with_tools, plain = with_tools.removesuffix("\n"), plain.removesuffix("\n")
    return f"{{% if tools %}}\n{with_tools}{{%+ else %}}\n{plain}{{%+ endif %}}"


@stage("template", version=3, cost="small", libraries=("jinja2",))
def prepare(
    out: Path,
    template: ChatTemplate,
    encoder: Encoder,
    specials: dict[str, int],
    ordinary: list[str],
    loading: Json,
) -> Facts:
    """`loading` is what decides how transformers loads the tokenizer."""
    template = replace(template, abilities=_checked_abilities(template))
    (out / FOLDER).mkdir()
    (out / TEMPLATE_FILE).write_text(template.source, "utf-8")
    plain = sample(template, PLAIN)
    written = "\n".join([template.source, plain, sample(template, FULL), *TAGS])
    facts = adapt(out, encoder, loading["files"], specials, ordinary, written)
    markers = sorted(set(TAG.findall(plain)).difference(facts["controls"], TAGS))
    return facts | {
        "abilities": asdict(template.abilities),
        "text_markers": markers,
        "end_token": _end_token(template, Controls(facts["controls"]), encoder),
        "warnings": [_lacks(markers)] if markers else [],
    }


def _end_token(template: ChatTemplate, controls: Controls, encoder: Encoder) -> str | None:
    """The control token that ends an answer, if the tokenizer's own end token is never trained."""
    renderer = Renderer(ChatFormat(template, controls, encoder, (), "", False), set())
    text, spans = renderer.render(SIMPLEST, [1])
    trained = "".join(text[start:end] for start, end in spans).rstrip()
    parts, eos = controls.pattern.split(trained), template.variables.get("eos_token")
    return parts[-2] if len(parts) > 1 and not parts[-1] and eos not in parts[1::2] else None


def _checked_abilities(template: ChatTemplate) -> Abilities:
    try:
        compile_template(template.source)
        return find_abilities(template)
    except TemplateSyntaxError as error:
        problem = f"is not valid Jinja at line {error.lineno}: {error.message}"
    except BadRow as error:
        problem = f"can't render a question and its answer ({error})"
    raise RecipeError(f"The chat template {problem}. Mend it, or set another `chat_template`.")


def _lacks(markers: list[str]) -> str:
    return (
        f"The tokenizer has no token for {', '.join(markers)}, so the template writes them as "
        "plain text, and a row that spells one is dropped. Choose a `chat_template` that suits it, "
        "or add them in the tokenizer's `special_tokens`."
    )
