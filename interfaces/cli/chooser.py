"""Asks a person at a terminal which model a new agent should use, among those found here."""

import shutil
import sys

import typer

from pagefault.cli import output
from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.model import kind_of
from pagefault.runtime.providers import choice
from pagefault.runtime.providers.local.cache import built_in_download_bytes
from pagefault.runtime.providers.vendors import BUILT_IN, VENDORS, environment

_MOST_OF_OLLAMA = 9


def should_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and not environment("PAGEFAULT_MODEL")


def ask_for_model(agent: str, base_url: str | None) -> str:
    """The first that is listed is the default. Nothing is downloaded or sent to a model here."""
    found = {model: f"uses {variable}" for variable, model in choice.keyed_models().items()}
    has_ollama = bool(environment("OLLAMA_HOST") or shutil.which("ollama"))
    in_ollama = choice.ollama_models() if has_ollama else []
    hints = [] if found else ["No key is set, such as ANTHROPIC_API_KEY or OPENAI_API_KEY."]
    if has_ollama and not in_ollama:
        hints.append("Ollama is not running, or has no chat model yet.")
    elif more := in_ollama[_MOST_OF_OLLAMA:]:
        hints.append(f"Ollama has {len(more)} more, which 'ollama list' names.")
    found |= dict.fromkeys(in_ollama[:_MOST_OF_OLLAMA], "in your Ollama")
    size = built_in_download_bytes()
    state = f"{size / 1e9:.1f} GB download" if size else "already here"
    found[f"local/{BUILT_IN}"] = f"built-in, {state}"

    output.say(f"Which model should {agent} use? You can change it later.")
    width = max(map(len, found))
    for number, (model, about) in enumerate(found.items(), 1):
        output.say(f"{number:>3}  {model:<{width}}  {about}")
    for hint in hints:
        output.say(hint, "dim")
    names = {str(number): model for number, model in enumerate(found, 1)}
    for model in (*found, *in_ollama):
        short = model.partition("/")[2].lower()
        names |= dict.fromkeys((short, short.removesuffix(":latest")), model)
    while True:
        typed = typer.prompt("A number, or a model's name", default="1").strip() or "1"
        try:
            return _usable(names.get(typed.lower(), typed), base_url, len(found))
        except PagefaultError as error:
            output.error(str(error))


def _usable(name: str, base_url: str | None, listed: int) -> str:
    if name.isdigit():
        raise PagefaultError(f"The list ends at {listed}. Choose again.")
    choice.open_model(name, base_url).close()
    vendor = VENDORS.get(kind_of(name))
    needs_none = not vendor or vendor.self_hosted or vendor.cloud or vendor.server_url(base_url)
    if vendor and not (needs_none or environment(vendor.key_variable)):
        raise PagefaultError(
            f"{name} needs {vendor.key_variable}. Choose another, or press Ctrl-C and set it."
        )
    return name
