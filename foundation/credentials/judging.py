"""Tells a secret from the words, placeholders and code that stand in the same places."""

import re
from enum import Enum


class Kind(Enum):
    """What a name says of its value."""

    PASSWORD = "a password, which may be a word or a phrase"
    KEY = "a key"
    MAYBE = "a key or something else, such as the token of a currency or of a tokenizer"


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PASSWORDS = ("password", "passwd", "passphrase")
_KEYS = re.compile(
    r"(?:(?:api|access|secret|private|account|auth|encryption|signing|master|licen[sc]e)key"
    r"|(?:access|refresh|auth|api|bot|bearer|session|private|secret)token|secretkeybase"
    r"|(?:client|app|api|jwt|session|webhook|signing|shared|consumer|cookie|auth|key)secret)$"
)
_LOGINS = _set(
    "db database sql mysql pg postgres redis mongo smtp imap mail email ftp sftp ssh ldap mqtt "
    "admin root user login auth proxy wifi vpn app key store ssl"
)
# A model needs paging tokens and their like back as they are, to make its next call.
_NO_CREDENTIAL = _set(
    "page paging pagination next prev previous continuation sync delta cursor scroll resume skip "
    "start starting end marker idempotency request change cancel cancellation lock task csrf xsrf "
    "pad eos bos unk sep cls mask stop sort primary foreign partition range hash row cache routing "
    "group order index lookup object s3 project issue public publishable site gpg host hot"
)
_NAMES_A_NAME = _set("header field param label regex pattern")
_ABOUT_A_PASSWORD = _set(
    "is has allow enable show hide forgot forgotten require requires use ask invalid wrong"
)

# One of these makes a value a placeholder, whatever else it holds.
_PLACEHOLDER = _set(
    "your yours here changeme changeit change replace replaceme placeholder todo tbd fixme insert "
    "enter paste generate dummy example sample redacted masked hidden filtered omitted"
)
# One of these makes words a message or the name of a rule.
_MESSAGE = _set(
    "is are was be has have not no too must should cannot can does do please required optional "
    "invalid incorrect wrong missing mismatch match matches short long weak empty blank least "
    "length min max minimum maximum characters error errors label hint forgot confirm reset "
    "expired expires updated changed needed needs contains denied failed enabled disabled"
)
# A value made of these alone names a thing, a type or a state, or is a default that all know.
_GENERIC = _set(
    "password passwords passwd passphrase pass pwd pw secret secrets token key api access auth "
    "refresh client private credential credentials my the a an some new old current default user "
    "username name db database app admin root guest test testing dev demo local postgres mysql "
    "redis foo bar baz true false yes on off none null nil undefined unknown unset set ok valid "
    "strong medium fair good poor low high secure insecure same present absent pending active "
    "never always auto random prompt ask str string bytes text char varchar int integer number "
    "bool boolean any object dict list type field input value values data param arg args env var "
    "config settings option options hash hashed plain plaintext raw bcrypt argon scrypt bearer "
    "basic login email id file path callable union self this stdin keyring vault form mypassword "
    "mysecret yourpassword newpassword passwort kennwort wachtwoord senha parola salasana "
    "adgangskode passord heslo lozinka clave contrasena erforderlich obligatoire obligatorio "
    "requerido requis obbligatorio verplicht"
)

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{7}", re.IGNORECASE)
_WORDS_ONLY = re.compile(r"[^\W\d]++(?:[-. |/,'\u2019]++[^\W\d]++)*+[.!?:]?")
_REFERENCE = re.compile(
    r"\$[{(]|\$[A-Z_][A-Z0-9_]*$|\$[a-z_]++(?:[A-Z][a-z]++)*$|\$env:|[#@]?\{.*\}|\{[{%]|<.*>$|<%|\[.*\]$|\(.*\)$"
    r"|%(?:\(\w+\)s|\w+%|s)$|@\w+@$|__\w+__$|ENC[(\[]|[a-z][\w+]{1,20}://|(?:arn|env|file|vault):"
    r"|\d{4}-\d\d-\d\d|\^.*\$$|\[.*\][+*]$|.*\)\|\(|\w*%[ds]$|.*\{[a-z_][a-z_.]++\}|(?:required|nullable|sometimes)\|"
)
_PATH = re.compile(r"(?:~|\.{0,2})/[\w./-]*$|[A-Z]:\\|[\w./-]+\.(?:pem|key|txt|json|p12|ya?ml)$")
_BLANKED = re.compile(r"[xX]{5}|\*{3}|\.{3}|[…•●]|^[xX0]+$|^[\W_]+$")
_SPELLED_OUT = re.compile(r"(?:[^\W\d]++|[-. ,:'/]|(?<![A-Za-z])\d++)++\d{0,3}[.!]?")
_VARIABLE_NAME = re.compile(r"[A-Z]++\d?(?:_[A-Z]*+\d?)++")
_IDENTIFIER = re.compile(r"0x[0-9a-fA-F]{40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_VERSION = re.compile(r"[v^~<>=]{0,2}\d{1,2}(?:\.(?:\d{1,2}|[x*])){1,2}(?:-[a-z]++[.\d]*+)?")
SHORTEST_KEY = 8
_SHORTEST_PASSWORD = 4
_SHORTEST_UNNAMED_KEY = 12


def kind_of(name: str) -> Kind | None:
    words = words_of(name)
    if not words or _NAMES_A_NAME.intersection(words):
        return None
    joined, last, before = "".join(words), words[-1], words[-2] if words[1:] else ""
    if joined.endswith(_PASSWORDS):
        return None if before in _ABOUT_A_PASSWORD else Kind.PASSWORD
    if last in ("pass", "pwd"):
        return Kind.PASSWORD if before in _LOGINS or name == "Pwd" else Kind.MAYBE
    if last == "requirepass" or (last.endswith("pass") and last[:-4] in _LOGINS):
        return Kind.PASSWORD
    if _KEYS.search(joined):
        return Kind.KEY
    if before in _NO_CREDENTIAL or joined.endswith(("clienttoken", "publickeytoken")):
        return None
    if last in ("token", "secret") or (last == "key" and before and name.isupper()):
        return Kind.MAYBE
    return None


def is_secret(value: str, kind: Kind) -> bool:
    shortest = _SHORTEST_PASSWORD if kind is Kind.PASSWORD else SHORTEST_KEY
    if len(value) < shortest or is_stand_in(value) or _VERSION.fullmatch(value):
        return False
    if kind is Kind.MAYBE:
        is_random = len(value) >= _SHORTEST_UNNAMED_KEY and looks_random(value)
        is_mixed = all(re.search(each, value) for each in ("[a-z]", r"\d", "[!@#$%^&*]"))
        return (is_random or is_mixed) and " " not in value and not _IDENTIFIER.fullmatch(value)
    if " " in value:
        return kind is Kind.PASSWORD and _is_passphrase(value)
    if looks_random(value):
        return True
    words = words_of(value)
    if _VARIABLE_NAME.fullmatch(value) or (not value.isascii() and not re.search(r"\d", value)):
        return False
    if not is_words(value):
        return kind is Kind.PASSWORD or not value.isdigit()
    is_state = len(words) == 1 and words[0].endswith(("ed", "ble"))
    is_name = _GENERIC.issuperset(words) and words[-2:] != ["secret", "password"]
    return not (is_state or is_name or _MESSAGE.intersection(words))


def is_stand_in(value: str) -> bool:
    """A placeholder, or a reference to where the secret is kept."""
    if _REFERENCE.match(value):
        return True
    if looks_random(value):
        return bool(re.search(r"[xX]{8}|\*{3}|\.{3}|…", value))
    is_placeholder = _SPELLED_OUT.fullmatch(value) and _PLACEHOLDER.intersection(words_of(value))
    return bool(is_placeholder or _PATH.match(value) or _BLANKED.search(value))


def looks_random(value: str) -> bool:
    """Some stretch of it changes between capitals, small letters and digits as no words do."""
    for run in _RUN.findall(value):
        pieces = _PIECE.findall(run)
        words = sum(len(piece) for piece in pieces if len(piece) > 3 and piece[-1].islower())
        if len(pieces) >= 4 and len(run) / len(pieces) < 4 and words < 0.7 * len(run):
            return True
        if len(run) >= 16 and (len(run) / len(pieces) > 20 or _UNSPEAKABLE.search(run)):
            return True
        if len(run) >= 24 and not run.isalpha() and words < 0.85 * len(run):
            return True
    return False


def is_words(value: str) -> bool:
    return bool(_WORDS_ONLY.fullmatch(value)) and not looks_random(value)


def is_generic(value: str) -> bool:
    """Has a word that programmers name a credential's variable with."""
    return not _GENERIC.isdisjoint(words_of(value))


def words_of(text: str) -> list[str]:
    return [piece.lower() for piece in _PIECE.findall(text)]


def _is_passphrase(value: str) -> bool:
    """Sentences have short words, and begin with a capital or speak of the password."""
    words = value.split()
    if not value.isascii() or len(words) > 10 or _MESSAGE.intersection(words_of(value)):
        return False
    if any(re.fullmatch(r"[A-Za-z]+\d+[A-Za-z]+\S*", word) for word in words):
        return True
    plain = all(word.isalpha() and word.islower() and len(word) > 3 for word in words)
    return plain and len(words) >= 3 and not is_generic(value)
