"""What the pages link to, show and list is held against the product."""

import re
import shlex
from typing import get_args

import pytest
import yaml

from engine.cli.parser import parse_arguments
from engine.journal.failures import Code
from engine.journal.outcome import EXIT_CODES
from missions import load_gateway_policy, load_mission
from tests.docs.pages import DOCS, PAGES, ROOT, anchors, code_blocks, links

# What a page may leave out, when it shows only a few keys of a mission.
REST_OF_A_MISSION = {"goal": "Do it.", "checks": ["true"]}
ROLES = {"worker": {"backend": "claude"}, "validator": {"backend": "codex"}}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    def is_sound(link):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not is_sound(link)] == []


def test_the_index_has_every_page():
    listed = {link.partition("#")[0] for link in links(DOCS / "README.md")}
    assert {page.name for page in DOCS.glob("*.md")} - listed == {"README.md"}


@each_page
def test_every_mission_that_is_shown_loads(page, tmp_path):
    file = tmp_path / "shown.yaml"
    for text in code_blocks(page, "yaml"):
        shown = yaml.safe_load(text)
        if isinstance(shown, list) or "attempts" in shown:
            continue  # a workflow's steps, or a script's turns
        if "callers" in shown:
            file.write_text(text)
            assert load_gateway_policy(file).callers
            continue
        if text.startswith("# team.yaml"):
            (tmp_path / "team.yaml").write_text(text)  # a later mission extends it
        if "goal" not in shown:
            roles = ROLES | shown.get("roles", {})
            text = yaml.safe_dump(REST_OF_A_MISSION | shown | {"roles": roles})
        file.write_text(text)
        assert load_mission(file).goal


@each_page
def test_every_command_that_is_shown_parses(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mission.yaml").touch()
    for line in "".join(code_blocks(page, "sh")).splitlines():
        is_synopsis = " [" in line
        if line.startswith("engine ") and not is_synopsis:
            command = re.split(r" [|&>]", line)[0]
            assert parse_arguments(shlex.split(command, comments=True)[1:]).handler


def test_troubleshooting_has_every_failure_code_once():
    text = (DOCS / "troubleshooting.md").read_text()
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(get_args(Code))


def test_troubleshooting_has_every_exit_code():
    def numbers(page, pattern):
        return re.findall(r"\d+", " ".join(re.findall(pattern, (DOCS / page).read_text())))

    explained = numbers("troubleshooting.md", r"\n### Exit (.*)")
    assert explained == numbers("results.md", r"\n\| ([\d, ]+) \|")
    assert set(map(str, EXIT_CODES.values())) < set(explained)
