"""What the bodies and queries of these routes share."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from pagefault.foundation import limits

Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]


class Body(BaseModel, extra="forbid"):
    """A field that is not known is refused."""
