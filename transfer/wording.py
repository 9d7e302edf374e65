"""What refusals and reports say about an Agent File."""

import shlex

from pagefault.foundation.credentials.masking import masked
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import one_line
from pagefault.transfer.masking import without_path
from pagefault.transfer.run import ImportRun

NO_ADDRESS = "An address in a file is never used. If you trust it:"


def damaged(cause: str) -> PagefaultError:
    return PagefaultError(f"It is not a sound Agent File ({cause}). Fix or export it again.")


def shown(value: object) -> str:
    return masked(one_line(str(value)))


def change(agent: str, options: str) -> str:
    return f"pagefault agents change {shlex.quote(agent)} {options}"


def skip_server(run: ImportRun, name: str, target: object) -> None:
    run.skip(
        f"MCP server {shown(name)} ({shown(without_path(str(target)))})",
        "A command or address in a file is never used. If you trust it, add it under [mcp] in the "
        "agent's TOML file, or with agent.grant(mcp=...).",
    )
