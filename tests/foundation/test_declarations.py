"""Fails when a table, a column or a setting does not say what it is."""

from typing import Any, get_args

import pytest
import sqlalchemy as sa

from pagefault.foundation.declarations import (
    ERASABLE,
    Holds,
    NotExported,
    PartlyExported,
    declared,
    holding,
)
from pagefault.foundation.tables.catalog import all_tables, links, root_of, sql_table
from pagefault.runtime.settings import Inheritance, Settings

KINDS = (
    "Write FreeText[...] around its type if a user or a model writes it, or else Name, Code, Ref, "
    "Address or another of the kinds in foundation/declarations.py."
)
OF_NO_AGENT = {"erasure", "source_tool"}
"""The journal is cleared by the erasure that it describes, and a sent tool is the server's."""

each_table = pytest.mark.parametrize("model", all_tables().values(), ids=all_tables())


def may_hold_text(column):
    stored_as = getattr(column.type, "impl", column.type)
    return not isinstance(stored_as, sa.Integer | sa.Float | sa.Boolean | sa.DateTime)


def has_text(annotation):
    return annotation in (str, Any, dict, list) or any(map(has_text, get_args(annotation)))


@each_table
def test_a_table_says_whether_it_is_exported(model):
    exported = vars(model).get("__exported__")
    assert exported is True or isinstance(exported, NotExported | PartlyExported), (
        f'Write __exported__ = True in {model.__name__}, or __exported__ = NotExported("why").'
    )


@each_table
def test_a_column_of_text_or_json_says_what_it_holds(model):
    for column in filter(may_hold_text, sql_table(model).columns):
        says = declared(model.model_fields[column.name], Holds) or column.name in links(model)
        assert says, f"The column {column} does not say what it holds. {KINDS}"


@each_table
def test_an_exported_id_says_what_it_links_to(model):
    for name, field in model.model_fields.items():
        is_number = not may_hold_text(sql_table(model).c[name])
        if model.__exported__ is True and is_number and name.endswith("_id"):
            assert name in links(model) or declared(field, NotExported), (
                f"An import must renumber {model.__name__}.{name}. Make it a belongs_to(...), or "
                'annotate it with Link("table") or NotExported("why").'
            )


@each_table
def test_an_exported_link_leads_to_a_table_that_is_exported(model):
    for name, target in links(model).items():
        if model.__exported__ is True and not declared(model.model_fields[name], NotExported):
            assert all_tables()[target].__exported__ is True, (
                f"An export has no rows of {target} for {model.__name__}.{name} to link to. "
                'Annotate it with NotExported("why").'
            )


@each_table
def test_what_is_exported_or_erased_belongs_to_someone(model):
    is_erased = holding(model, *ERASABLE) and sql_table(model).name not in OF_NO_AGENT
    if is_erased or model.__exported__ is True:
        assert root_of(model), f"{model.__name__} needs a belongs_to(...) that leads to an agent."


@pytest.mark.parametrize("name", Settings.model_fields)
def test_a_setting_says_who_inherits_it_and_what_it_holds(name):
    field = Settings.model_fields[name]
    assert declared(field, Inheritance), (
        f"Write Inherited[...] around the type of the setting {name} if the agents made for other "
        "people should have it too, or else NotInherited[...]."
    )
    if has_text(field.annotation):
        assert declared(field, Holds), f"The setting {name} does not say what it holds. {KINDS}"
