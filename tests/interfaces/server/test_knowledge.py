"""Facts, the feed and the graph over HTTP."""

ADA = "/v1/agents/ada"


def test_a_fact_is_changed_only_at_the_version_seen(server, ada):
    http, said = server.client_for("ada"), {"subject": "I", "relation": "likes", "value": "tea"}
    seen = http.post(f"{ADA}/facts", json=said).json()
    now = http.post(f"{ADA}/facts", json=said).json()
    for verb in ("correct", "end", "withdraw", "restore"):
        stale = http.post(f"{ADA}/facts/a1/{verb}", json={"if_version": seen["version"]})
        assert stale.status_code == 409
    correction = {"value": "coffee", "if_version": now["version"]}
    right = http.post(f"{ADA}/facts/a1/correct", json=correction).json()
    assert http.get(f"{ADA}/facts/latest?when=current").json() == [right]


def test_a_limited_token_cannot_undo_an_edit_of_a_block_that_it_may_only_read(server, rt, ada):
    bob = rt.create_agent("bob", blocks={"rules": "Be kind"})
    ada.core.attach(bob.core.append("rules", "Be brief", source="m1").id, read_only=True)
    limited = server.client_for("ada")
    [change] = limited.get(f"{ADA}/learned").json()
    assert "limited" in change["obstacle"] and change["sources"] == []
    assert limited.post(f"{ADA}/learned/{change['id']}/undo").status_code == 403
    assert server.http.post(f"{ADA}/learned/{change['id']}/undo").is_success
    assert bob.core.get("rules").value == "Be kind"


def test_the_graph_and_the_documents_cover_only_archives_that_the_agent_reads(server, rt, ada):
    (bob := rt.create_agent("bob")).archival.attach("kb")
    ref = bob.archival.upload("plan.md", b"We met Maya Reis there.", archive="kb").document.ref

    def seen():
        paths = ("graph?entity=Maya Reis", "graph/nodes?name=plan", "documents")
        paths += (f"graph?document={ref}", f"documents/{ref}")
        return {"plan.md" in server.http.get(f"{ADA}/{path}").text for path in paths}

    assert seen() == {False}
    ada.archival.attach("kb")
    assert seen() == {True}
    assert "read-only" in server.http.delete(f"{ADA}/documents/{ref}").text


def test_a_bad_cursor_or_id_is_refused(server, ada):
    for path in ("learned?before=x", "learned?before=fact.99999999999", "facts/latest?before=m1"):
        assert server.http.get(f"{ADA}/{path}").status_code == 404
    assert server.http.post(f"{ADA}/learned/core-x.1/undo").status_code == 404
