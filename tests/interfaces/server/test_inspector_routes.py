"""What the server does for the inspector, with no browser."""

import re

import pytest

from pagefault.foundation import limits
from tests.support.serving import client


def parsed(server, text):
    return server.http.post("/inspector/markdown", json=[text]).raise_for_status().json()[0]


def test_the_page_may_load_only_what_the_server_has(server):
    page = server.http.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    files = re.findall(r'(?:href|src)="([^"]+)"', page.text)
    assert {server.http.get(f"/{file}").status_code for file in files} == {200}
    assert server.http.get("/inspector/routes.py").status_code == 404
    assert server.http.get("/inspector/..%2Fpages.py").status_code == 404
    assert client(server.url).get("/inspector/app.js").status_code == 401


@pytest.mark.parametrize(
    ("text", "children"),
    [
        ("**b** `<c>`", ["", ["strong", {}, "b"], " ", ["code", {}, "<c>"]]),
        ("<b onclick=x>b</b>", ["<b onclick=x>b</b>"]),
        ("[a](https://a.example)", [["a", {"href": "https://a.example"}, "a"]]),
        ("![a](https://a.example)", ["!", ["a", {"href": "https://a.example"}, "a"]]),
        ("[a](JavaScript:x)", ["[a](JavaScript:x)"]),
        ("[a](data:image/png;base64,AA)", ["a"]),
        ("[a](/v1/agents/)", ["a"]),
    ],
)
def test_markdown_holds_no_html_no_image_and_only_web_links(server, text, children):
    assert parsed(server, text) == [["p", {}, *children]]


def test_markdown_that_is_too_deep_stays_text_and_too_much_is_refused(server):
    deep = "*" * 2_000 + "a" + "*" * 2_000
    assert parsed(server, deep) == [["pre", {}, deep]]
    much = ["a" * limits.MARKDOWN_CHARACTERS, "a"]
    assert server.http.post("/inspector/markdown", json=much).status_code == 422


def test_a_limited_token_reaches_only_its_own_agent(server, rt, ada):
    bob = rt.create_agent("bob")
    block, limited = bob.core.get("human"), server.client_for("ada")
    edit = {"value": "Changed", "if_version": block.version}

    assert limited.get("/inspector/agents").json() == [{"id": ada.id, "name": "ada"}]
    assert limited.get(f"/inspector/agents/{bob.id}/blocks").status_code == 404
    assert limited.put(f"/inspector/blocks/{block.id}", json=edit).status_code == 404
    assert limited.post("/inspector/agents", json={"name": "eve"}).status_code == 403
    assert bob.core.get("human") == block


def test_a_new_agent_cannot_name_a_file_as_its_model(server, rt, tmp_path):
    body = {"name": "eve", "model": f"local/{tmp_path}/model.gguf"}
    assert server.http.post("/inspector/agents", json=body).status_code == 403
    assert rt.agents() == []
