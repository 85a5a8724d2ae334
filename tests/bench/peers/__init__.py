"""The programs that the engine is measured against, each in a virtual environment of its own.

They are installed when a benchmark first needs them, under $XDG_CACHE_HOME (or ~/.cache).
"""

import hashlib
import math
import os
import subprocess
import sys
from pathlib import Path

from tests.bench.meter import Row

_SHARED = ("openai==3.76.1", "pydantic==2.14.4")
PINS = {
    "openai-agents": ("openai-agents==0.28.0", *_SHARED),
    "pydantic-ai": ("pydantic-ai-slim[openai]==2.82.0", *_SHARED),
    "langgraph": ("langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11", *_SHARED),
    "litellm": ("litellm[proxy]==1.108.22",),
}
STOPS = (1, 3)  # two turns, since ten would take the peers many minutes


def install(name):
    """The peer's `bin` folder, or None if it cannot be installed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    version = hashlib.sha256(repr((PINS[name], sys.version)).encode()).hexdigest()[:8]
    home = cache / "mission-engine-peers" / f"{name}-{version}"
    if not (home / "ready").exists():
        print(f"  installing {name} in {home}", flush=True)
        for argv in (
            [sys.executable, "-m", "venv", "--clear", home],
            [home / "bin/pip", "install", "--quiet", "--no-compile", *PINS[name]],
        ):
            if subprocess.run(argv, check=False).returncode:
                return None
        (home / "ready").touch()
    return home / "bin"


def absent(what):
    return Row(what, math.nan, detail="not measured: the peer could not be installed")
