"""A judge gets the base's version of the files that any backend declares."""

import pytest

from engine.agents.settings_files import SettingsFiles
from tests.engine.gate.kit import ONCE, writes
from tests.support.missions import MEND

PLUGIN = """
import json, workers

class Reader(workers.Backend):
    name, takes = "reader", frozenset()
    capabilities = workers.Capabilities(uses_model=False)
    settings_files = ("READER.md", "config/reader.toml")

    async def run(self, spec, progress):
        done = await spec.box.run(["sh", "-c", "cat %s 2>/dev/null"])
        return workers.Ending(json.dumps({"verdict": "pass", "summary": done.stdout.decode()}))

BACKEND = Reader()
"""
READ = "READER.md config/reader.toml QWEN.md .github/copilot-instructions.md .cursor/* notes.md"


def install_plugin(project):
    site = project.root / "site"
    about = site / "reader-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: reader\nVersion: 1\n")
    points = "[mission_engine.backends]\nreader = reader:BACKEND\nbroken = reader:absent\n"
    (about / "entry_points.txt").write_text(points)
    (site / "reader.py").write_text(PLUGIN % READ)
    project.prelude = f"import sys; sys.path.append({str(site)!r})"


@pytest.mark.slow
@pytest.mark.parametrize("by", ["worker", "setup"])
def test_a_plugins_judge_reads_the_bases_settings_and_the_changes_other_files(project, by):
    install_plugin(project)
    project.commit({"READER.md": "strict ", "QWEN.md": "stern ", "setup.sh": ""})
    steering = ("READER.md", "config/reader.toml", "QWEN.md", ".cursor/rules")
    edits = dict.fromkeys((*steering, "elsewhere/copilot-instructions.md"), "lax ")
    plant = f"{writes(edits)}; ln -sfn elsewhere .github"
    work = writes({"setup.sh": plant}) if by == "setup" else plant
    ran = project.run(
        f"{MEND}; printf new > notes.md; {work}",
        roles={"validator": {"backend": "reader"}},
        setup="sh setup.sh" if by == "setup" else None,
        limits=ONCE,
    )
    assert ran.code == 0, ran
    assert [verdict["summary"] for verdict in ran.task["verdicts"]] == ["strict stern new"]


def test_the_built_in_backends_declare_their_files():
    settings = SettingsFiles.of_all_backends()
    declared = """AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md .mcp.json
    opencode.json opencode.jsonc .agents/x .claude/x .codex/x .factory/x .gemini/x .kimi-code/x
    .opencode/ QWEN.md .cursor/rules/x .github/copilot-instructions.md .github""".split()  # noqa: SIM905
    for path in declared:
        assert path in settings
        assert f"deep/{path}" in settings
    for path in ("README.md", ".github/", ".github/workflows/ci.yml", "instructions", "x.github"):
        assert path not in settings
