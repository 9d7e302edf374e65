import json

from tests.support.consolidating import fact


def test_consolidate_reports_what_it_learned_and_what_it_cost(cli, ada, mock):
    ada.recall.add([{"role": "user", "content": "I live in Oslo."}])
    mock.script_consolidation(
        "Not JSON.", json.dumps({"facts": [fact("User", "lives in", "Oslo")], "episode": ""})
    )
    failed = cli("memory", "consolidate", "ada")
    assert failed.status == 1 and "Nothing is lost" in failed.err

    printed = cli("memory", "consolidate", "ada").out
    assert "User lives in Oslo" in printed and "Read 1 message for" in printed
    assert json.loads(cli("memory", "consolidate", "ada", "--json").out)["messages"] == 0


def test_facts_their_timeline_and_their_graph_can_be_listed(cli, ada):
    old = ada.facts.add("Sam", "lives in", "Berlin", since="2020-01-01")
    ada.facts.add("Sam", "lives in", "Oslo\x1b[2J", since="2021-01-01")

    def values(*command):
        return [f["value"][:4] for f in json.loads(cli("facts", *command, "--json").out)]

    assert values("ada") == ["Oslo"]
    assert values("ada", "sam", "--as-of", "2020-06-01") == ["Berl"]
    assert values("timeline", "ada", "Sam") == ["Berl", "Oslo"]
    assert "Oslo\\x1b" in cli("facts", "ada").out
    assert "Berlin" in cli("facts", "entities", "ada").out
    assert len(json.loads(cli("facts", "graph", "ada").out)["edges"]) == 2
    assert cli("facts", "restore", "ada", old.ref).status == 0
    assert values("ada") == ["Berl"]
    assert "No fact names" in cli("facts", "timeline", "ada", "Nobody").err


def test_lessons_can_be_listed(cli, ada):
    for _ in range(2):
        ada.lessons.record("Upload the report", "Use FTP", success=False)
    assert "Warning: avoid this: Use FTP" in cli("memory", "lessons", "ada").out


def test_consolidate_gives_an_estimate_first(cli, ada, mock):
    ada.recall.add([{"role": "user", "content": "I went to Seville."}])
    assert "1 message to read, in 1 call" in cli("memory", "consolidate", "ada", "--estimate").out
    assert not mock.consolidations

    mock.script_consolidation(json.dumps({"facts": [fact("User", "went to", "Seville")]}))
    ran = cli("memory", "consolidate", "ada")
    assert "Estimate: 1 message" in ran.err and "User went to Seville" in ran.out
    assert "event" in cli("facts", "timeline", "ada", "me").out
