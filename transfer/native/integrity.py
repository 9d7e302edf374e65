"""Checks that the rows of an export fit together, as the tiers take for granted."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pagefault.foundation.messages import Message
from pagefault.foundation.text import checked_name
from pagefault.memory_tiers.archival.memory import KINDS
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.item import PICTURE, Refs, scope_of
from pagefault.transfer.native.format import Row, Tables, Windows
from pagefault.transfer.reports import damaged

_DESCRIBED_IN = {
    "fact": ("fact", "retention"),
    "outcome": ("outcome",),
    "lesson": ("lesson",),
    "skill": ("skill",),
}


def check(tables: Tables, windows: Windows) -> None:
    _scopes(tables)
    _people(tables)
    _blocks(tables)
    _items(tables)
    _windows(tables, windows)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise damaged(otherwise)


def _scopes(tables: Tables) -> None:
    shared = [archive["scope_id"] for archive in tables["archive"]]
    own = [agent[tier] for agent in tables["agent"] for tier in ("recall_id", "archive_id")]
    listed = [scope["id"] for scope in tables["scope"]]
    _require(Counter(own + shared) == Counter(set(listed)), "a scope has no owner, or two")
    attached = {link["scope_id"] for link in tables["agent_archive"]}
    _require(attached <= set(shared), "an agent shares what is not an archive")
    for document in tables["document"]:
        for run in document["runs"] + document["loose_runs"]:
            inside = [scope_of(id) for id in run] == [document["scope_id"]] * 2
            _require(inside, "a document's text lies outside its archive")


def _people(tables: Tables) -> None:
    named = {agent["id"]: agent["settings"].get("person") for agent in tables["agent"]}
    further = {link["agent_id"] for link in tables["person"]}
    for link in tables["person"]:
        is_linked = named.get(link["agent_id"]) == link["name"] and link["first_id"] not in further
        _require(is_linked, "a person's agent is not linked to a first one")


def _blocks(tables: Tables) -> None:
    versions = {(revision["block_id"], revision["version"]) for revision in tables["revision"]}
    needed = {(block["id"], block["version"]) for block in tables["block"]}
    for revision in tables["revision"]:
        earlier = revision["restores"], revision["undoes"], revision["version"] - 1
        needed |= {(revision["block_id"], version) for version in earlier if version}
    _require(needed <= versions, "a block's history has a gap")
    labels = {b["id"]: checked_name("A block's label", b["label"]) for b in tables["block"]}
    held = [(link["agent_id"], labels.get(link["block_id"])) for link in tables["agent_block"]]
    _require(len(set(held)) == len(held), "an agent has two blocks of one label")


def _items(tables: Tables) -> None:
    logs = {agent["recall_id"] for agent in tables["agent"]}
    of_kind = defaultdict(set)
    for item in tables["item"]:
        kinds = ("message", "summary", PICTURE) if scope_of(item["id"]) in logs else KINDS
        _require(item["id"] and item["kind"] in kinds, "an item is of the wrong kind for its tier")
        if item["kind"] == "chunk":
            document = (item["details"] or {}).get("document")
            _require(isinstance(document, str), "a piece of a document does not name it")
        of_kind["fact" if item["kind"] == "event" else item["kind"]].add(item["id"])
    for kind, described_in in _DESCRIBED_IN.items():
        own, *others = ({row["id"] for row in tables[table]} for table in described_in)
        whole = own == of_kind[kind] and all(own <= ids for ids in others)
        _require(whole, f"a {kind} is missing in part")


def _windows(tables: Tables, windows: Windows) -> None:
    """Whatever a prompt will show or cite is there."""
    agents = {agent["id"]: agent for agent in tables["agent"]}
    owners = {each["id"]: agents.get(each["agent_id"]) for each in tables["conversation"]}
    by_log = {agent["recall_id"]: agent for agent in agents.values()}
    items = {item["id"] for item in tables["item"]}
    blobs = {
        (b["agent_id"], b["digest"]) for b in tables["blob"] if digest_of(b["data"]) == b["digest"]
    }

    def has_images(agent: Row | None, held: Iterable[Row], column: str) -> None:
        for image in (image for row in held for image in Message("user", row[column] or ()).images):
            stored = agent and (agent["id"], image.digest) in blobs
            sized = all(0 < side < 2**31 for side in (image.width, image.height))
            _require(stored and sized, "an image is missing or damaged")

    for item in tables["item"]:
        has_images(by_log.get(scope_of(item["id"])), [item], "parts")
    for turn in tables["turn"]:
        has_images(owners.get(turn["conversation_id"]), [turn], "input")
    for conversation in tables["conversation"]:
        entries = windows.get(conversation["id"], [])
        has_images(agent := owners[conversation["id"]], entries, "parts")
        if agent:
            refs = Refs(agent["recall_id"], agent["archive_id"])
            cited = filter(None, [conversation["summary_ref"], *(e["ref"] for e in entries)])
            _require(set(map(refs.id_of, cited)) <= items, "a window shows what is not stored")
        pages = all(entry["shows"] for entry in entries if entry["kind"] == "page")
        _require(pages, "an open page does not say what it shows")
