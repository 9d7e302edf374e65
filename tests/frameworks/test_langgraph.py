import asyncio
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_search_memory_tool

from pagefault import PagefaultError, Runtime
from pagefault.integrations.langgraph import PagefaultStore
from tests.frameworks.models import chat_model
from tests.support.mock_provider import call
from tests.support.traces import files_holding

SAM = ("memories", "sam")


@pytest.fixture
def store(rt):
    return PagefaultStore(rt)


def keys(items):
    return [item.key for item in items]


def test_langmems_tools_run_unchanged(store, mock):
    namespace = ("memories", "{user}")
    agent = create_agent(
        chat_model(mock),
        tools=[create_manage_memory_tool(namespace), create_search_memory_tool(namespace)],
        store=store,
    )

    def use(user, tool, **arguments):
        mock.script(call(tool, **arguments), "Done.")
        asked = agent.invoke({"messages": "Go on."}, {"configurable": {"user": user}})
        return asked["messages"][-2].text

    id = use("sam", "manage_memory", content="Drinks tea").split()[-1]
    use("sam", "manage_memory", content="Keeps bees")
    use("sam", "manage_memory", action="update", id=id, content="Drinks coffee")
    found = use("sam", "search_memory", query="coffee", limit=1)
    assert id in found and "Drinks coffee" in found
    assert use("eve", "search_memory", query="coffee") == "[]"
    use("sam", "manage_memory", action="delete", id=id)
    assert [item.value for item in asyncio.run(store.asearch(SAM))] == [{"content": "Keeps bees"}]


def test_a_value_outlives_the_process_and_keeps_its_first_date(store, home, clock):
    store.put(SAM, "k", {"n": 1})
    clock.advance(days=1)
    store.put(SAM, "k", {"n": [2.5, None], "at": clock.now()})
    with Runtime(home, embedder="none") as again:
        item = PagefaultStore(again).get(SAM, "k")
    assert item.value == {"n": [2.5, None], "at": "2030-01-02T12:00:00Z"}
    assert (item.updated_at - item.created_at).days == 1


def test_a_query_ranks_by_the_indexed_fields_and_the_rest_follow(store):
    store.put(SAM, "field", {"about": "green tea", "also": "bees"}, index=["about"])
    store.put(SAM, "whole", {"about": {"deep": ["bees"]}, "n": 1})
    store.put(SAM, "none", {"about": "tea bees"}, index=False)

    found = store.search(("memories",), query="bees")
    assert [(i.key, bool(i.score)) for i in found] == [("whole", 1), ("none", 0), ("field", 0)]
    assert keys(store.search(SAM, query="bees", limit=1, offset=1)) == ["none"]
    assert keys(store.search(SAM, query="tea", limit=1)) == ["field"]
    assert keys(store.search(SAM, query="tea", filter={"n": {"$gt": 0}})) == ["whole"]


def test_a_value_that_is_not_json_is_refused_and_the_old_one_stays(store):
    store.put(SAM, "k", {"n": 1})
    with pytest.raises(PagefaultError, match="plain JSON"):
        store.put(SAM, "k", {"n": object()})
    assert store.get(SAM, "k").value == {"n": 1}


def test_forget_reaches_values(store, rt, home):
    store.put(SAM, "k", {"address": "Quince Lane"}, index=False)
    rt.agent("store:memories.sam").forget("Quince")
    assert store.get(SAM, "k").value == {"address": "[erased] Lane"}
    assert files_holding(home, "quince") == []


LABELS = st.lists(st.sampled_from(["a", "ab", "a/", "é"]), max_size=2).map(tuple)
VALUES = st.fixed_dictionaries({"n": st.integers(0, 2), "in": st.sampled_from([{"x": 1}, [1], 1])})
FILTERS = [None, {"n": 1}, {"n": {"$gte": 1, "$ne": 2}}, {"in": {"x": 1}}, {"in": [1]}]
ROOTS = count()


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(LABELS, st.sampled_from("jk"), st.none() | VALUES), max_size=8), LABELS)
def test_it_answers_as_langgraphs_own_store_does(store, writes, path):
    root = (f"root{next(ROOTS)}",)

    def answers(store):
        for labels, key, value in writes:
            store.put(root + labels, key, value) if value else store.delete(root + labels, key)
        found = [store.search(root + path, filter=filter) for filter in FILTERS]
        listed = store.list_namespaces(prefix=(*root, "*"), suffix=path[-1:])
        return (
            [sorted((i.namespace, i.key, str(i.value)) for i in items) for items in found],
            # That store goes on listing a namespace once it is empty.
            [n for n in listed if any(i.namespace == n for i in store.search(n))],
            getattr(store.get(root + path, "k"), "value", None),
        )

    assert answers(store) == answers(InMemoryStore())
