"""Builds the folder of shims and probes that a check is given."""

import hashlib
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from engine.runners import table
from engine.runners.runner import PROBES, CheckCommand


def programs_to_shim(check: CheckCommand) -> set[str]:
    """Return the runners' programs that the command starts, or that are installed.

    A shim for any other would mislead `command -v`.
    """
    shims = [runner.shim for runner in table.RUNNERS if runner.shim]
    programs = {name for shim in shims if not shim.on_request for name in shim.programs}
    started = {PurePosixPath(invocation.program).name for invocation in check.invocations}
    return {name for name in programs if name in started or check.has_program(name)}


def install(shared: Path, programs: Collection[str], files: Mapping[str, Path | str]) -> Path:
    """Return a folder in `shared` with these files, and with a shim in `bin/` for each program.

    Checks that need the same ones share the folder.
    """
    contents = repr((sorted(programs), sorted(files)))
    folder = shared / hashlib.sha256(contents.encode()).hexdigest()[:16]
    if folder.exists():
        return folder
    shared.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=shared))
    for name, source in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        content = source.read_bytes() if isinstance(source, Path) else source.encode()
        (draft / name).write_bytes(content)
    (draft / "bin").mkdir()
    script = _script().encode()
    for name in programs:
        (draft / "bin" / name).write_bytes(script)
        (draft / "bin" / name).chmod(0o755)
    return draft.rename(folder)


def _script() -> str:
    """Return `probes/shim.sh`, followed by each runner's part."""
    shims = [runner.shim for runner in table.RUNNERS if runner.shim]
    lines = [(PROBES / "shim.sh").read_text("utf-8")]
    lines += ["on_any_begin() {", ":", *(shim.on_any_begin for shim in shims), "}"]
    for shim in shims:
        lines += ["runners_part() {", shim.script, "}"]
        lines.append(f'case $name in {" | ".join(shim.programs)}) runners_part "$@" ;; esac')
    lines.append('exec "$real" "$@"\n')
    return "\n".join(lines)
