"""Temporal hands queued work out between machines.

Each piece that is pending in SQL is offered as a workflow of one activity, which claims the
piece's lease and does it. Temporal sees kinds and numbers only, and may lose any of them: what is
still pending is offered again.
"""

from pagefault.foundation.imports import require_extra

require_extra("temporal", "temporalio")
