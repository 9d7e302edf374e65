"""Text that cannot be encoded, or is far too long, in every argument of the Python API."""

import inspect
from collections.abc import Generator

import pytest

from pagefault import Memory, PagefaultError, Runtime
from pagefault.testing import ScriptedModel

AWKWARD = {"surrogate": "caf\ud83d", "long": "x" * 5_000, "nul": "a\x00b"}
HANDLES = "core working recall archival facts lessons trust turns jobs approvals imported_tools"
# These end the runtime, take no text, or only wrap another method.
LEFT_OUT = {"close", "worker", "asend", "astream", "reset", "delete_all", "rewrite_history"}


def usual_arguments(rt, ada, folder):
    """By name, a value that gets a call as far as its other arguments."""
    (file := folder / "notes.txt").write_text("Tea")
    block = rt.blocks.create("shared", "Tea")
    return {
        **dict.fromkeys(["text", "query", "value", "content", "old", "new", "prompt"], "Tea"),
        **dict.fromkeys(["task", "strategy", "subject", "relation", "source", "messages"], "Tea"),
        **dict.fromkeys(["ref", "ref_or_id", "refs"], ada.archival.insert("Tea").ref),
        "label": "human",
        "name": "ada",
        "id": block.id,
        "paths": file,
        "path": folder / "out",
        "success": True,
        "input": 1,
        "output": 1,
        "every": "1h",
        "user_id": "sam",
    }


def shapes(text, annotation):
    """The text in each form that an argument of this type can have."""
    message = {"role": "user", "content": text, "name": text}
    if annotation.startswith("collections.abc.Mapping"):
        return [{text: "Tea"}, {"human": text}]
    found = [text] if any(word in annotation for word in ("str", "Literal")) else []
    if any(word in annotation for word in ("Sequence", "Iterable", "Collection")):
        found.append([text])
    if "Mapping" in annotation or "dict" in annotation:
        found += [{text: "Tea"}, message, [message]]
    return found


def calls(handle, usual, text):
    """Each public method, with the text in each of its arguments in turn."""
    for name, _ in inspect.getmembers(type(handle), inspect.isfunction):
        if name.startswith("_") or name in LEFT_OUT:
            continue
        method = getattr(handle, name)
        named = inspect.signature(method).parameters.values()
        named = [each for each in named if each.kind != each.VAR_KEYWORD]
        needed = [p for p in named if p.default is p.empty or p.name in ("every", "user_id")]
        for awkward in named:
            for value in shapes(text, str(awkward.annotation)):
                given = {p.name: usual.get(p.name, "Tea") for p in needed} | {awkward.name: value}
                spread = [given.pop(p.name) for p in named if p.kind == p.VAR_POSITIONAL]
                yield f"{type(handle).__name__}.{name}({awkward.name})", method, spread, given


def fault_of(method, *arguments, **named):
    try:
        if isinstance(result := method(*arguments, **named), Generator):
            list(result)
    except PagefaultError as error:
        return None if len(str(error).encode()) < 1_000 else "a long error"
    except Exception as error:
        return repr(error)[:100]
    return None


@pytest.mark.parametrize("kind", AWKWARD)
def test_every_argument_takes_awkward_text_or_refuses_it_in_a_short_error(
    kind, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text, model, faults = AWKWARD[kind], ScriptedModel(default="OK."), {}
    with Memory(embedder="none", model=model) as memory:
        rt = memory.runtime
        ada = rt.create_agent("ada", model=model)
        usual = usual_arguments(rt, ada, tmp_path)
        handles = [getattr(ada, name) for name in HANDLES.split()]
        for handle in (*handles, rt.blocks, rt.spending, rt, memory, ada):
            for call, method, spread, given in calls(handle, usual, text):
                faults[call] = faults.get(call) or fault_of(method, *spread, **given)
        for change, fields in ((ada.update, ada.settings), (ada.grant, ada.grants)):
            for name in (*type(fields).model_fields, text):
                for value in (text, [text]):
                    faults[name[:30]] = faults.get(name[:30]) or fault_of(change, **{name: value})
    for name in ("home", "embedder", "embedder_url", "database_url", "chroma_url"):
        faults[name] = fault_of(lambda **given: Runtime(**given).close(), **{name: text})

    assert len(faults) > 200
    assert not (found := [f"{call}: {f}" for call, f in faults.items() if f]), "\n".join(found)
