"""All keys here are made up, and are put together so that no scanner takes them for real."""

import json
import uuid
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.masking import KeyMasker, masked

BODY = "Zq8Lm2Xv9Rt4Kp7Wn3Bd6Hs1Jf5Gc0YaUe2Ti"
PEM = "-----{} RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("around", "key"),
    [
        *(("Use {} here.", start + BODY) for start in ("sk-", "sk-ant-api03-", "ghp_", "hf_")),
        *(("Use {} here.", start + BODY) for start in ("xoxb-", "glpat-", "sk_live_")),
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
