"""Draws docs/run.svg: runs the slugify example in tmux, and copies the screen.

Usage: .venv/bin/python scripts/draw-run.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 92, 8.4, 19, 18
INK, DIM_INK, PAPER = "#e3e6ea", "#949ca6", "#16191d"
COLOURS = {1: "#ff7f76", 2: "#6fd787", 3: "#e6c05c", 6: "#6cc8e0"}  # by their ANSI numbers


def screen_after_a_run(scratch: Path) -> str:
    example = ROOT / "missions/examples/slugify"
    project = Path(shutil.copytree(example / "project", scratch / "project"))
    shutil.copytree(example / "turns", project / "turns")
    mission = (example / "mission.yaml").read_text().replace("repo: project\n", "")
    (project / "mission.yaml").write_text(mission)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(scratch), "LANG": "C.UTF-8"}

    def run(*words: str) -> str:
        return subprocess.check_output(words, cwd=project, env=env, text=True, timeout=120)

    run("git", "init", "-qb", "main")
    run("git", "add", ".")
    run("git", "-c", "user.name=engine", "-c", "user.email=engine@localhost", "commit", "-m", "Add")
    tmux = ("tmux", "-u", "-f", os.devnull, "-S", str(scratch / "tmux"))
    shell = "echo '$ engine run'; engine run; tmux wait-for -S ended; sleep 60"
    run(*tmux, "new", "-d", f"-x{COLUMNS}", "-y100", shell)
    try:
        run(*tmux, "wait-for", "ended")
        return run(*tmux, "capture-pane", "-pe").rstrip()
    finally:
        run(*tmux, "kill-server")


def spans(line: Text) -> str:
    column, drawn = 0, []
    for text, style, _ in line.render(Console()):
        ink = DIM_INK if style and style.dim else INK
        ink = COLOURS.get(style.color.number, ink) if style and style.color else ink
        weight = ' font-weight="bold"' if style and style.bold else ""
        if word := text.strip():
            x = MARGIN + (column + text.index(word)) * CELL_WIDTH
            drawn.append(f'<tspan x="{x:.1f}" fill="{ink}"{weight}>{escape(word)}</tspan>')
        column += len(text)
    return "".join(drawn)


def picture(screen: str) -> str:
    lines = Text.from_ansi(screen).split()
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN
    rows = [
        f'<text xml:space="preserve" y="{MARGIN + 14 + row * CELL_HEIGHT}">{spans(line)}</text>'
        for row, line in enumerate(lines)
    ]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="0 0 {width:.0f} {height}" font-size="14" '
        'font-family="Menlo, DejaVu Sans Mono, Courier New, monospace">',
        "<title>A run with scripted turns: the confirmer overrules a pass, and the second attempt "
        "passes</title>",
        f'<rect width="100%" height="100%" rx="8" fill="{PAPER}"/>',
        *rows,
        "</svg>\n",
    ])  # fmt: skip


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        screen = screen_after_a_run(Path(folder))
    if "PASSED" not in screen or folder in screen:
        sys.exit(f"The run did not pass, or it shows a path of this machine:\n{screen}")
    (ROOT / "docs/run.svg").write_text(picture(screen))
