"""All keys here are made up, and are put together so that no scanner takes them for real."""

import json
import uuid
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.masking import KeyMasker, masked
from tests.support.tools import use

BODY = "Zq8Lm2Xv9Rt4Kp7Wn3Bd6Hs1Jf5Gc0YaUe2Ti"
PEM = "-----{} RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("around", "key"),
    [
        *(("Use {} here.", start + BODY) for start in ("sk-", "sk-ant-api03-", "ghp_", "hf_")),
        *(("Use {} here.", start + BODY) for start in ("xoxb-", "glpat-", "sk_live_")),
        *(("Use {} here.", start + BODY) for start in ("npm_", "pypi-AgE", "github_pat_", "gsk_")),
        ("Use {} here.", "AIza" + BODY[:35]),
        ("Use {} here.", f"SG.{BODY[:22]}.{BODY}{BODY[:6]}"),
        ("https://api.telegram.org/bot7123456789{}/getMe", ":AA" + BODY[:33]),
        ("SMTP_PASS={}\n", "swordfish"),
        ("db:\n  password: {} # rotated\n", "correct-horse-battery"),
        ("[db]\npassword = {}\n", "super_secret_pw"),
        ("Server=db;Pwd={};Database=shop", "Summer2024!"),
        ("mysql --password={} shop", "Change4Life!"),
        ("redis://:{}@cache:6379", "p@ssw0rd"),
        ("password: {}\n", "correct.horse.battery"),
        ("requirepass {}\n", "swordfish"),
        ("define('DB_PASSWORD', '{}');", "hunter2"),
        ("- name: DB_PASSWORD\n  value: {}\n", "hunter2"),
        ('{{"token": "{}"}}', BODY),
        ("id\n{}\n", "AKIA" + "QZ7MLX2V9RT4KP7W"),
        ("{}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("key:\n{}\nnext", f"{PEM.format('BEGIN')}\n{BODY}\n{BODY}==\n{PEM.format('END')}"),
        ("postgres://app:{}@db.example/app", "s3cr3t!pw"),
        ("Authorization: Bearer {}\n", BODY),
        ('{{"Authorization": "Basic {}"}}', "dXNlcjpwYXNz"),
        ("ACME_API_KEY={}\nDEBUG=1", "madeupwordsonly"),
        ("aws_secret_access_key = {}", f"{BODY}/x+y"),
        ('{{"apiKey": "{}", "n": 1}}', "123e4567-e89b-12d3-a456-426614174000"),
        ("db:\n  password: {}\n", "hunter2"),
        ("password = '{}'", "correct horse battery"),
        ("https://example.org/?access_token={}&page=2", BODY),
    ],
)
def test_a_credential_is_masked_and_what_surrounds_it_is_not(around, key):
    text, expected = around.format(key), around.format(MASK)
    assert masked(text) == expected
    assert masked(json.dumps({"result": text})) == json.dumps({"result": expected})
    assert masked(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The secret: patience. Your password is long, and the bearer of bad news left.",
        "A risk-assessment-for-the-year-2031-and-beyond, by sk-learn-users-of-the-world",
        '{"max_tokens": 40960000, "token": "ETH", "next_page_token": "CAoQAA1234567890"}',
        "def login(password: str, token=None): api_key = os.environ['KEY']",
        "token = get_token2()\nsecret = settings.secret_2\nAPI_KEY=${API_KEY}\npassword: <yours>",
        json.dumps({"password": "パスワードを入力してください", "generate-password": "1.7.1"}),
        "http://localhost:8080/a@b and mailto:sam@example.org",
        f"A file that starts with {PEM.format('BEGIN')} is private.",
    ],
)
def test_ordinary_text_and_code_are_left_alone(text):
    assert masked(text) == text


@given(st.binary(min_size=16, max_size=16))
def test_ids_and_hashes_are_left_alone(seed):
    text = f'commit {sha256(seed).hexdigest()} {{"id": "{uuid.UUID(bytes=seed)}", "key": "k1"}}'
    assert masked(text) == text


def test_the_values_of_this_processs_own_key_variables_are_masked(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "shapeless value")
    monkeypatch.setenv("SSH_KEY", "/home/sam/.ssh/id")
    monkeypatch.setenv("MONKEY", "capuchin monkey")
    text = "A {}, /home/sam/.ssh/id and a capuchin monkey"
    assert masked(text.format("shapeless value")) == text.format(MASK)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PAGEFAULT_DATABASE_URL", "postgresql://sam:open%2Fsesame@db/pagefault"),
        ("PAGEFAULT_DATABASE_URL", "postgresql://db/pagefault?user=sam&password=open%2Fsesame"),
        ("PAGEFAULT_CHROMA_URL", "http://sam:open%2Fsesame@chroma:8000"),
        ("PGPASSWORD", "open/sesame"),
    ],
)
def test_the_passwords_of_this_processs_servers_are_masked(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    for mask in (masked, KeyMasker()):
        assert mask("Say open/sesame to sam") == f"Say {MASK} to sam"
        assert "sesame" not in mask(value)


def test_a_plain_word_that_stands_in_for_a_servers_password_is_left_in_prose(monkeypatch):
    monkeypatch.setenv("PAGEFAULT_DATABASE_URL", "postgresql://postgres:postgres@db/pagefault")
    assert masked("Restart postgres") == "Restart postgres"


ORDINARY = [
    *(
        text
        for file in sorted((Path(__file__).parent / "ordinary_outputs").iterdir())
        for text in file.read_text().strip().split("\n\n")
    ),
    "OPENAI_API_KEY=sk-" + "x" * 32,
    "SLACK_BOT_TOKEN=xoxb-" + "your-bot-token-goes-here",
    "GITHUB_TOKEN=ghp_" + "yourPersonalAccessTokenGoesRightHere",
    "STRIPE_SECRET_KEY=sk_test_" + "your_stripe_secret_key",
]


def test_no_ordinary_output_is_changed_even_as_a_string_in_json():
    assert len(set(ORDINARY)) >= 200
    texts = [*ORDINARY, *(json.dumps({"result": text}) for text in ORDINARY)]
    assert [masked(text) for text in texts if masked(text) != text] == []


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SORT_KEY", "created_at"),
        ("LAYOUT_KEY", "homepage-v2"),
        ("TRANSLATION_KEY", "checkout.button.label"),
        ("OLLAMA_API_KEY", "not-needed"),
        ("DB_PASSWORD", "postgres"),
        ("DEFAULT_TOKEN", "Ethereum"),
    ],
)
def test_a_word_is_no_secret_because_a_key_variable_holds_it(handy, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    reply = {"by": value, "token": "Ethereum", "password": "is too short", "reset_password": False}

    def look_up() -> dict:
        return reply

    handy.update(tools=[look_up])
    assert json.loads(use(handy, "look_up")) == reply


PIECES = ["password", "api_key", ": ", "=", "'", '"', "\\", "\n", "é", "hunter2", "://a:", "@db"]
PIECES += ["Bearer ", "sk-" + BODY, f"{PEM.format('BEGIN')}\n{BODY}", "48151623", ",", "}"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
VALUES = st.recursive(
    TEXTS | st.sampled_from([48151623, -48151623, 4815.1623, 4815e30, False, None]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.just("password") | TEXTS, inner, max_size=3)
        | inner.map(lambda value: {"nested": json.dumps(value)})
    ),
    max_leaves=8,
)


def parse_at_every_depth(text):
    def parse_nested(members):
        return members.get("nested") and parse_at_every_depth(members["nested"])

    json.loads(text, object_hook=parse_nested)


@settings(max_examples=300)
@given(VALUES, st.sampled_from([None, 1]))
def test_json_stays_valid_at_every_depth(value, indent):
    parse_at_every_depth(masked(json.dumps(value, indent=indent)))


def test_a_password_that_is_a_number_becomes_a_string():
    shown = masked(json.dumps({"body": json.dumps({"password": 48151623, "port": 5432})}))
    assert json.loads(json.loads(shown)["body"]) == {"password": MASK, "port": 5432}
