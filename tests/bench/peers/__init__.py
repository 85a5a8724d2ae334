"""The programs that the engine is measured against, each in a folder of its own.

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
    "bernstein": ("bernstein==3.23.0",),
    "sandcastle": ("@ai-hero/sandcastle@0.13.0",),
}
STOPS = (1, 3)  # two turns, since ten would take the peers many minutes


def install(name):
    """The `bin` folder of a peer from PyPI, or None if it cannot be installed."""
    home = _home(name)
    is_too_old = name == "bernstein" and sys.version_info < (3, 12)
    python = "python3.12" if is_too_old else sys.executable
    pip = [home / "bin/pip", "install", "--quiet", "--no-compile", *PINS[name]]
    return home / "bin" if _ensure(home, [python, "-m", "venv", "--clear", home], pip) else None


def install_from_npm(name):
    """The package's folder, or None."""
    home, (pin,) = _home(name), PINS[name]
    npm = ["npm", "install", "--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund", pin]
    return home / "node_modules" / pin.rpartition("@")[0] if _ensure(home, npm) else None


def _home(name):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    version = hashlib.sha256(repr((PINS[name], sys.version)).encode()).hexdigest()[:8]
    return cache / "mission-engine-peers" / f"{name}-{version}"


def _ensure(home, *commands):
    if not (home / "ready").exists():
        print(f"  installing in {home}", flush=True)
        try:
            for argv in commands:
                subprocess.run(argv, check=True)
        except (OSError, subprocess.CalledProcessError):
            return False
        (home / "ready").touch()
    return True


def absent(what):
    return Row(what, math.nan, detail="not measured: the peer could not be installed")
