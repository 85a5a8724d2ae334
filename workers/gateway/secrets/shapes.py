"""What well-known secrets look like."""

import re
from collections.abc import Iterator

# Kind, the literal text that each of its tokens can begin with, and the rest.
#
# Beside a row are the rules of gitleaks (its config/gitleaks.toml) that confirm how the token
# begins. The rest is our own, and errs on the short side. GitHub also gives its prefixes in its
# changelog of 2021-03-31. A row marked "unconfirmed" has not been checked against a source.
_TOKENS = (
    ("anthropic-key", ("sk-ant-",), r"[\w-]{20,}"),  # anthropic-api-key
    ("openrouter-key", ("sk-or-",), r"[\w-]{20,}"),  # unconfirmed
    ("openai-key", ("sk-proj-", "sk-svcacct-", "sk-admin-"), r"[\w-]{20,}"),  # openai-api-key
    ("openai-key", ("sk-",), r"[A-Za-z0-9]{20,}"),  # openai-api-key
    ("xai-key", ("xai-",), r"[A-Za-z0-9]{32,}"),  # unconfirmed
    ("groq-key", ("gsk_",), r"[A-Za-z0-9]{32,}"),  # unconfirmed
    ("google-key", ("AIza",), r"[\w-]{30,}"),  # gcp-api-key
    ("google-token", ("ya29.", "GOCSPX-"), r"[\w-]{24,}"),  # unconfirmed
    ("aws-key", ("AKIA", "ASIA"), r"[A-Z0-9]{16}(?![A-Za-z0-9])"),  # aws-access-token
    # github-pat, github-oauth, github-app-token, github-refresh-token
    ("github-token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"[A-Za-z0-9]{30,}"),
    ("github-token", ("github_pat_",), r"\w{30,}"),  # github-fine-grained-pat
    ("gitlab-token", ("glpat-",), r"[\w-]{20,}"),  # gitlab-pat
    # slack-bot-token, slack-user-token, slack-legacy-*, slack-app-token
    ("slack-token", ("xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"), r"[A-Za-z0-9-]{16,}"),
    # stripe-access-token; `whsec_` is unconfirmed
    ("stripe-key", ("sk_live_", "rk_live_", "whsec_"), r"[A-Za-z0-9]{20,}"),
    ("sendgrid-key", ("SG.",), r"[\w-]{20,24}\.[\w-]{40,}"),  # sendgrid-api-token
    ("huggingface-token", ("hf_",), r"[A-Za-z0-9]{30,}"),  # huggingface-access-token
    ("npm-token", ("npm_",), r"[A-Za-z0-9]{36,}"),  # npm-access-token
    ("pypi-token", ("pypi-AgE",), r"[\w-]{40,}"),  # pypi-upload-token
    ("jwt", ("eyJ",), r"[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{16,}"),  # jwt
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY_END = _PRIVATE_KEY.replace("BEGIN", "END")
_URL_PASSWORD = r"://[\w.%+~-]{0,64}:[\w.%+~!*=-]{8,200}@"
# A key is masked line by line, so that a reader's line numbers and escapes stay what they are.
_BETWEEN_KEY_LINES = re.compile(r"(?:\\[nr]|[\s\d|:→+-]){1,16}")
_KEY_LINE = re.compile(
    r"\\[nrt]|(?P<end>-----END)"
    r"|(?P<line>[A-Za-z0-9+/=]{40,}"
    rf"|[A-Za-z0-9+/=]{{4,}}+(?={_BETWEEN_KEY_LINES.pattern}-----END))"
)
_LONGEST_KEY = 16_384

KINDS = frozenset({kind for kind, _, _ in _TOKENS} | {"private-key", "url-password"})


def _token(start: str, rest: str) -> str:
    """It must begin a word, or follow an escape such as `\\n`, `%20` or a colour's."""
    start = re.escape(start)
    after_escape = rf"(?<=\\[nrt]{start})|(?<=%[0-9A-F]{{2}}{start})|(?<=[0-9\[]m{start})"
    return rf"{start}(?:(?<![A-Za-z0-9]{start})|{after_escape}){rest}"


_KIND_OF_START = {start: kind for kind, starts, _ in _TOKENS for start in starts}
# Each choice begins with a literal and none is a group, which lets `re` skip ahead quickly.
_ANY = re.compile(
    "|".join(
        [_token(start, rest) for _, starts, rest in _TOKENS for start in starts]
        + [_PRIVATE_KEY, _PRIVATE_KEY_END, _URL_PASSWORD]
    ),
    re.ASCII,
)


def find_shapes(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each."""
    read_to = 0
    for match in _ANY.finditer(text):
        found, (start, end) = match[0], match.span()
        if found.startswith("://"):
            yield start + found.index(":", 1) + 1, end - 1, "url-password"
        elif not found.startswith("-----"):
            yield start, end, next(k for s, k in _KIND_OF_START.items() if found.startswith(s))
        elif found.startswith("-----END"):
            if start >= read_to:  # its first line is not here, as in a diff or the end of a log
                yield from _lines_above(text, max(read_to, start - _LONGEST_KEY), start)
                read_to = end
        else:
            begin, read_to = max(end, read_to), end + _LONGEST_KEY
            for piece in _KEY_LINE.finditer(text, begin, read_to):
                if piece["end"]:
                    read_to = piece.end()
                    break
                if piece["line"]:
                    yield *piece.span(), "private-key"


def _lines_above(text: str, earliest: int, last_line: int) -> Iterator[tuple[int, int, str]]:
    """The lines of a private key that lead up to its last."""
    pieces = _KEY_LINE.finditer(text, earliest, last_line + len("-----END"))
    below = last_line
    for line in reversed([piece for piece in pieces if piece["line"]]):
        if not _BETWEEN_KEY_LINES.fullmatch(text, line.end(), below):
            return
        yield *line.span(), "private-key"
        below = line.start()
