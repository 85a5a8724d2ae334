"""Secrets in text and in bodies, with no server."""

import base64
import hashlib
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.gateway.door import GITHUB, SECRET
from workers import SetupError
from workers.gateway.secrets.bodies import BodyMasker, mask_value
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
    return BodyMasker().screen(encode(body), made or masker(), None)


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


@pytest.mark.parametrize("memory", [1, 4])
@given(st.lists(st.tuples(st.integers(0, 4), st.lists(VALUES, max_size=3), VALUES), max_size=6))
def test_reusing_earlier_work_never_changes_the_result(memory, steps):
    made, following, messages = masker(), BodyMasker(memory), []
    for kept, more, system in steps:
        messages = messages[:kept] + more
        body = {"messages": messages, "system": system, "a key": 1} if kept == 4 else {}
        body = body or {"system": system, "messages": messages}
        screened = following.screen(encode(body), made, "route")
        assert screened.inspection == "full"
        assert screened.body == encode(mask_value(body, made))
        assert screened.findings == screen(body, made).findings


def test_only_what_is_new_is_read_unless_the_route_or_the_policy_changes(monkeypatch):
    read, mask = [], Masker.mask
    monkeypatch.setattr(Masker, "mask", lambda *given: read.append(given[1]) or mask(*given))
    made, following = masker(), BodyMasker()

    def texts_read(count, tools="t", route="a", policy=made):
        read.clear()
        messages = [{"content": f"turn {n} {GITHUB}"} for n in range(count)]
        body = following.screen(
            encode({"tools": [tools], "messages": messages}), policy, route
        ).body
        assert GITHUB.encode() not in body
        assert json.loads(body)["tools"] == [tools]
        return len(read)

    assert [texts_read(count) for count in (50, 51, 52)] == [51, 1, 1]
    assert texts_read(52, tools="other") == 1
    assert texts_read(52, route="b") == texts_read(52, route="b", policy=masker(["x"])) == 53


def test_conversations_that_take_turns_are_each_read_once(monkeypatch):
    read, mask = [], Masker.mask
    monkeypatch.setattr(Masker, "mask", lambda *given: read.append(given[1]) or mask(*given))
    made, following = masker(), BodyMasker(memory=3)
    for count in range(1, 6):
        for who in "abc":
            body = {"messages": [{"content": f"{who} {n} {GITHUB}"} for n in range(count)]}
            assert following.screen(encode(body), made, "route").body.count(b"[masked:") == count
    assert len(read) == len(set(read)) == 15


def test_a_busy_conversation_does_not_push_a_quiet_one_out(monkeypatch):
    read, mask = [], Masker.mask
    monkeypatch.setattr(Masker, "mask", lambda *given: read.append(given[1]) or mask(*given))
    made, following = masker(), BodyMasker(memory=2)
    for who, count in [("quiet", 3), *(("busy", count) for count in range(1, 9)), ("quiet", 4)]:
        messages = [{"content": f"{who} {n} {GITHUB}"} for n in range(count)]
        body = encode({"messages": messages, "max_tokens": 1000 - count})
        assert following.screen(body, made, "route").body.count(b"[masked:") == count
    assert len(read) == len(set(read)) == 12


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
    screened = BodyMasker().screen(start + noise + KEY.encode() + noise, masker(), None)
    assert KEY.encode() not in screened.body
