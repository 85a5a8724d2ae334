"""A made-up secret, text that carries it across any cut, and a search for its pieces."""

import re

from workers.gateway.secrets.cutting import Cutter
from workers.gateway.secrets.masking import Masker
from workers.gateway.secrets.references import References

# No other text of a test holds two of these capitals in a row.
SECRET = "QZXW JQKV,XZQJ:WVKZ ZQXJ!KWVQ-JXZK QWZVX"
LINES = "QZXWJ\nKVXZQ\n  JWVKZ ZQ\nXJKWV"
_PIECE = re.compile("[QZXWJKV]{2,}")

MASKER = Masker(References({}), secrets=[SECRET, LINES])
CUTTER = Cutter(lambda: MASKER)


def pieces_in(text):
    """Those that would be left after masking."""
    return _PIECE.findall(MASKER.mask(text))


def repeated(length, shift=0, secret=SECRET):
    """Nearly every cut of this text goes through a secret. `shift` moves them all."""
    return "." * shift + f"{secret};" * (length // (len(secret) + 1)) + "." * shift
