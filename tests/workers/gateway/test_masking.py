"""Secrets in text and in bodies, with no server."""

import base64
import copy
import hashlib
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.gateway.door import GITHUB, SECRET
from workers import SetupError
from workers.gateway.secrets.bodies import mask_value, screen_body
from workers.gateway.secrets.masking import PLACEHOLDER, Masker
from workers.gateway.secrets.references import References
from workers.gateway.secrets.restoring import Vault, Withheld
from workers.wire.jsontext import encode

KEY = "made-up-key-0123456789"
LINES = [base64.b64encode(hashlib.sha384(bytes([n])).digest()).decode() for n in range(3)]
PEM = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", *LINES, "c2hvcnQ=", "-----END RSA KEY-----"]
)
SHAPES = {
    "anthropic-key": "sk-" + "ant-api03-" + "x_Y-" * 10,
    "openai-key": "sk-" + "proj-" + "Ab1_" * 10,
    "google-key": "AIza" + "Sy" * 17 + "A",
    "aws-key": "AKIA" + "IOSFODNN7EXAMPLE",
    "github-token": GITHUB,
    "slack-token": "xoxb" + "-123456789012-abcdefghijkl",
    "stripe-key": "sk_" + "live_" + "4e" * 12,
    "jwt": "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ." + "s" * 43,
}


def masker(patterns=(), secrets=(SECRET,), environ=()):
    return Masker(References(dict(environ)), [KEY], secrets, patterns)


def screen(body, made=None):
    return screen_body(encode(body), made or masker())


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("before", ["", "TOKEN=", '"', "\\n", "Bearer%20", "\x1b[0m"])
def test_well_known_shapes(kind, before):
    text = f"{before}{SHAPES[kind]} and on"
    assert PLACEHOLDER.sub("*", masker().mask(text)) == f"{before}* and on"
    assert masker().likely_kinds(text) == [kind]


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdefghijklmnop",
        "sk-learn-is-a-library-for-machine-learning",
        "commit 3c6897f0bfcac667aae8bd64468e03cf478cdffb",
        "postgres://user:${PASSWORD}@localhost/db http://localhost:8080/a@b",
        'HEADER = "-----BEGIN ' + 'PRIVATE KEY-----"\nreturn parse(HEADER)',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masker().mask(text) == text


@pytest.mark.parametrize("form", [str, json.dumps, lambda pem: pem.replace("\n", "\n  12\t")])
def test_a_private_key_is_masked_line_by_line_and_its_surroundings_stay(form):
    expected = PEM
    for line in (*LINES, "c2hvcnQ="):
        expected = expected.replace(line, "*")
    assert PLACEHOLDER.sub("*", masker().mask(form(PEM))) == form(expected)


def test_a_named_secret_is_masked_in_each_spelling_and_a_url_keeps_its_host():
    for spelled in (SECRET, json.dumps(SECRET)[1:-1], quote(SECRET, safe="")):
        assert PLACEHOLDER.fullmatch(masker().mask(spelled))
    masked = masker().mask("postgres://app:s3cr3t-pass@db.example/x")
    assert PLACEHOLDER.sub("*", masked) == "postgres://app:*@db.example/x"


def test_a_placeholder_lasts_across_runs_and_is_no_plain_hash(tmp_path):
    first, again, other = (
        masker(environ={"HOME": str(tmp_path / user)}).mask(SECRET) for user in "aab"
    )
    assert first == again != other
    assert first[-11:-1] not in hashlib.sha256(SECRET.encode()).hexdigest()
    [key] = (tmp_path / "a").rglob("*.key")
    assert key.stat().st_mode & 0o077 == 0


def test_a_bad_pattern_is_refused():
    with pytest.raises(SetupError, match="not a regular expression"):
        masker(["("])


TEXTS = st.lists(
    st.sampled_from([KEY, SECRET, GITHUB, "id-1234", " ", "\n", '"', "\\", "masked", "é", "},{"])
).map("".join)
BROAD = [r"id-\d+", "[0-9a-f]{10}", "masked", "x*"]


@given(TEXTS)
def test_masking_hides_all_and_can_be_undone_but_for_keys(text):
    made, findings = masker(BROAD), []
    masked = made.mask(text, findings)
    assert not any(value in masked for value in (KEY, SECRET, "id-1234"))
    assert made.mask(masked) == masked
    vault = Vault(lambda: made)
    vault.keep(findings)
    if KEY in text:
        with pytest.raises(Withheld):
            vault.restore(masked)
        assert KEY not in vault.restore_prose(masked)
    else:
        assert vault.restore({"a": [masked]}) == {"a": [text]}


def test_a_value_that_is_put_back_without_its_surroundings_is_still_masked():
    made, findings = masker(), []
    made.mask(PEM, findings)
    assert made.mask(LINES[1]) == LINES[1]
    vault = Vault(lambda: made)
    vault.keep(findings)
    assert vault.restore(findings[1].placeholder) == LINES[1]
    assert made.mask(LINES[1]) == findings[1].placeholder


VALUES = st.recursive(
    TEXTS | st.integers(0, 200) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@given(st.lists(st.tuples(st.integers(0, 4), st.lists(VALUES, max_size=3), VALUES), max_size=6))
def test_the_cache_never_changes_the_result(steps):
    unused, messages = masker(), []
    unused.mask(KEY)  # makes the key of its placeholders, for its copies to share
    made = copy.deepcopy(unused)
    for kept, more, system in steps:
        messages = messages[:kept] + more
        body = {"system": system, "messages": messages, "a key": 1}
        screened = screen(body, made)
        assert screened.inspection == "full"
        assert screened.body == encode(mask_value(body, copy.deepcopy(unused)))
        assert screened.findings == screen(body, copy.deepcopy(unused)).findings


def test_clean_text_is_searched_once_until_the_cache_is_full(monkeypatch):
    read, mask = [], Masker.mask
    monkeypatch.setattr(Masker, "mask", lambda *given: read.append(given[1]) or mask(*given))
    monkeypatch.setattr("workers.gateway.secrets.masking._MOST_CACHED", 6)
    made = masker()

    def texts_read(who, count):
        read.clear()
        screen({"messages": [{"content": f"{who} {n}"} for n in range(count)]}, made)
        return len(read)

    assert [texts_read(who, count) for count in (2, 3, 3) for who in "ab"] == [2, 2, 1, 1, 0, 0]
    assert (texts_read("c", 1), texts_read("a", 3)) == (1, 3)


def test_text_that_was_clean_is_masked_once_it_is_learned_to_be_a_secret():
    made, findings = masker(), []
    made.mask(PEM, findings)
    assert not screen({"system": LINES[1]}, made).findings
    made.learn(findings[1])
    assert screen({"system": LINES[1]}, made).findings == [findings[1]]


def test_a_body_with_no_secret_keeps_its_bytes():
    body = b' { "a" : [1.10, 1e400, 12345678901234567890123], "b": "\\u00e9" }\n'
    assert screen_body(body, masker()).body == body


@pytest.mark.parametrize(
    "body",
    [
        f'{{"system":"{KEY}","system":"x"}}',
        f'{{"messages":[{{"content":"{KEY}","content":"x"}}]}}',
        json.dumps({"arguments": f'{{"a":"{KEY}","a":"x"}}'}),
        json.dumps({KEY: 1}),
        json.dumps({"type": "redacted_thinking", "system": KEY}),
    ],
)
def test_a_key_leaves_in_no_odd_place_of_a_body(body):
    screened = screen_body(body.encode(), masker())
    assert (KEY.encode() in screened.body, screened.inspection) == (False, "full")
    assert json.loads(screened.body).keys()


@pytest.mark.parametrize(
    "call", [{"arguments": '{"pin":73914682,"n":2.5}'}, {"input": {"pin": 73914682, "n": 2.5}}]
)
def test_a_secret_that_a_tool_call_holds_as_a_number_is_masked(call):
    body = screen({"messages": [call]}, masker(secrets=["73914682"])).body
    assert (b"73914682" in body, b":2.5}" in body) == (False, True)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "thinking", "thinking": f"I saw {GITHUB}", "signature": GITHUB},
        {"type": "redacted_thinking", "data": GITHUB},
        {"type": "reasoning", "summary": [{"text": GITHUB}], "encrypted_content": GITHUB},
        {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": GITHUB},
        {"extra_content": {"google": {"thought_signature": GITHUB}}},
    ],
)
def test_a_signed_block_is_left_alone_but_not_its_likeness_in_a_tools_data(block):
    screened = screen({"messages": [{"content": [block, {"type": "text", "text": GITHUB}]}]})
    signed, text = json.loads(screened.body)["messages"][0]["content"]
    assert signed == block
    assert PLACEHOLDER.fullmatch(text["text"])
    for holder in ({"input": block}, {"response": block}, {"arguments": json.dumps(block)}):
        assert GITHUB.encode() not in screen({"messages": [holder]}).body


def test_a_broad_pattern_spares_the_protocol_and_arguments_stay_json():
    function = {"name": "write", "arguments": json.dumps({"text": f"{SECRET}\nuser"})}
    message = {"role": "user", "tool_calls": [{"id": "user_1", "function": function}]}
    [sent] = json.loads(screen({"messages": [message]}, masker(["user"])).body)["messages"]
    assert (sent["role"], sent["tool_calls"][0]["id"]) == ("user", "user_1")
    text = json.loads(sent["tool_calls"][0]["function"]["arguments"])["text"]
    assert PLACEHOLDER.sub("*", text) == "*\n*"


@pytest.mark.parametrize(
    "part",
    [
        lambda data: {"image_url": {"url": f"data:image/png;base64,{data}"}},
        lambda data: {"source": {"type": "base64", "data": data}},
        lambda data: {"inlineData": {"mimeType": "image/png", "data": data}},
    ],
)
def test_attachments(part):
    def attached(content):
        return {"messages": [part(base64.b64encode(content).decode())]}

    made = masker(["[A-Z]{3}"])
    image = screen(attached(b"\x89PNG\0" * 20), made)
    assert (image.inspection, image.leaks, image.findings) == ("partial", False, [])
    assert screen(attached(b"\x89PNG\0" + KEY.encode())).leaks
    text = screen(attached(KEY.encode()), made)
    assert (text.inspection, text.body) == ("full", encode(attached(made.mask(KEY).encode())))


@given(st.binary(max_size=30), st.sampled_from([b"", b'{"a":["', b'{"a":1}', b"[", b'{"a":[]']))
def test_a_secret_leaves_in_no_body_however_broken(noise, start):
    screened = screen_body(start + noise + KEY.encode() + noise, masker())
    assert KEY.encode() not in screened.body
