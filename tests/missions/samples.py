"""Missions that several test files share."""

import textwrap

import pytest

from missions import MissionError, parse_mission

SMALL = "goal: g\nchecks: [make test]\n"

FULL = """\
goal: Upgrade to ${{ inputs.version }} in the café
repo: ../my repo
base: 0123456
workdir: ./app/
inputs: {version: 1.10, budget: 5}
context: [notes.md, ~/spec.pdf]
carry: src/_version.py
setup: pip install lib==${{ inputs.version }}
services:
  - {run: postgres -D /tmp/db, ready: pg_isready}
checks:
  - make lint
  - name: tests
    run: |
      cd app
      pytest
    timeout: 1h30m
    junit: out/*.xml
    proof: true
    allow_preexisting: true
    retries: 2
protect: [./.github/, LICENSE]
tests: {paths: spec/**, may_change: spec/old.py}
models:
  local:
    api: responses
    base_url: http://localhost:8080/v1
    key_env: LOCAL_KEY
    context: 32k
    max_output: 4096
    price: {input: 0.5, output: 2, cached: 0}
    headers: {X-Team: 7}
    parallel: 2
    retries: 0
    quirks: {usage: false, stop: [no, 1]}
  other: {name: wire-name, key_command: vault read key}
roles:
  worker:
    model: local
    instructions: no
    context_budget: 1.5M
    timeout: 90
    idle_timeout: 500ms
    max_turns: 7
    max_cost: 0.25
    temperature: 0
    effort: high
    tools: {allow: [run, read_file], deny: run(git push*)}
    hooks: {before_tool: ./guard, after_tool: [./log, ./lint]}
    mcp:
      docs: {command: [npx, docs server], env: {LEVEL: 3}}
    fallback: [other, openrouter/qwen/qwen3]
  validator:
    - {name: style, backend: claude, login: true}
    - {backend: script, script: turns.yaml}
    - {backend: command, command: ./judge}
  confirmer: none
  planner: {model: openai/gpt-5, approve: true}
tasks:
  - id: first
    prompt: 1:30
    lock: db
    approve: true
  - id: each
    prompt: Upgrade ${{ item }}
    needs: first
    for_each: {glob: packages/*}
    checks: make -C ${{ item }}
    setup: "true"
    paths: ${{ item }}/**
    tests: {may_change: true}
    worker: {backend: codex}
    optional: true
limits:
  cost: ${{ inputs.budget }}
  tokens: 2M
  time: 3h
  parallel: 8
  attempts: 1
sandbox:
  kind: bwrap
  allow_hosts: example.test
  setup_hosts: []
  ports: 5432
  read: /opt/data
  write: cache
  env: [CI, LANG]
  memory: 4G
  processes: 256
gateway: {mode: governed, mask: DB_PASSWORD, patterns: ['tok_\\w+']}
"""


def load(text, **options):
    data = textwrap.dedent(text).encode() if isinstance(text, str) else text
    return parse_mission(data, "/work dir/ci/m.yaml", **options)


def faults(text, **options):
    """Each fault as `line:column: message`."""
    with pytest.raises(MissionError) as caught:
        load(text, **options)
    return [str(fault).removeprefix("/work dir/ci/m.yaml:") for fault in caught.value.faults]
