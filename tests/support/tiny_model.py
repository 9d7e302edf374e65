"""A real model that is small enough for tests, and llama.cpp's own server running it.

    with tiny_server() as server:
        OpenAI(base_url=f"{server.url}/v1", api_key=server.key)

It proves plumbing only: at 135M parameters it seldom calls a tool, even when required to.
"""

from contextlib import closing
from pathlib import Path

from platformdirs import user_cache_path

from pagefault.foundation.progress import ignore_progress
from pagefault.runtime.providers.local.engine import Engine
from pagefault.runtime.providers.local.weights import gguf_file

TINY_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CACHE = user_cache_path("pagefault")

# The model's own template drops tools.
TOOLS_TEMPLATE = """\
{%- if tools -%}
<|im_start|>system
To use a tool, write <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call>. Tools:
{{ tools | tojson }}<|im_end|>{{ "\\n" }}
{%- endif -%}
{%- for message in messages -%}
<|im_start|>{{ message.role }}{{ "\\n" }}{{ message.content or "" }}
{%- for call in message.tool_calls or [] -%}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson -}}
}</tool_call>
{%- endfor -%}
<|im_end|>{{ "\\n" }}
{%- endfor -%}
{%- if add_generation_prompt -%}<|im_start|>assistant{{ "\\n" }}{%- endif -%}
"""


def tiny_gguf() -> Path:
    """Downloaded and converted by the first run, then kept in the user's cache folder."""
    return gguf_file(TINY_REPOSITORY, _CACHE / "models", ignore_progress)


def tiny_server(window=2048, template=TOOLS_TEMPLATE):
    """A context manager for a server with `.url` (no /v1) and `.key`. With `template=None` it
    uses the model's own template, and so does not support tools."""
    return closing(Engine(tiny_gguf(), window, template, _CACHE / "prompts"))
