"""What each local model needs, as data."""

from importlib.resources import files

from pagefault.runtime.model import Profile

_FILES = files("pagefault.runtime.providers.local")

_GRANITE = Profile(
    window=4096,  # On a CPU, each compaction of a larger one takes many minutes.
    takes_images=False,
    # Given page_in, it invents refs where it should search.
    memory_tools=(
        "core_memory_append",
        "core_memory_replace",
        "conversation_search",
        "archival_memory_insert",
        "archival_memory_search",
    ),
    hidden_arguments=("role", "kind", "mode"),
    recall_tokens=400,
    most_hits=5,
    instructions=(_FILES / "granite.txt").read_text(encoding="utf-8").strip(),
    template_tokens=540,
    simple_notes=True,
    caveat=(
        "Granite 3.3 2B is a very small model that runs on this machine. It can save and look up "
        "simple facts, but it is slow, reasons poorly, cannot see images and sometimes makes "
        "things up. For a better one, set ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model."
    ),
)


def profile_and_template(spec: str) -> tuple[Profile, str | None]:
    """With no template, the model's own is used."""
    if "granite-3.3-2b-instruct" in spec.lower():
        return _GRANITE, (_FILES / "granite.jinja").read_text(encoding="utf-8")
    return Profile(takes_images=False), None
