"""Finds what the host's programs need in order to run, and no more of the home folder."""

# Paths are strings here, as in `paths`.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114, PTH116, PTH119, PTH120
# ruff: noqa: PTH123, PTH207
import functools
import glob
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from sandbox.ecosystems.files import home_folder
from sandbox.ecosystems.record import Ecosystem
from sandbox.ecosystems.table import ECOSYSTEMS
from sandbox.paths import listing, trace, within, within_any

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# /etc is named piece by piece: it holds credentials that root, or anyone, can read.
_SETTINGS = """
    alternatives ld.so.cache ld-musl-*.path passwd group nsswitch.conf hosts resolv.conf localtime
    os-release protocols services mime.types fonts java java-* maven/m2.conf maven/logging perl php
    R python3* terminfo postgresql-common/user_clusters ssl/certs ssl/cert.pem ssl/openssl.cnf
    pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust ca-certificates/extracted
    crypto-policies
"""
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
# A folder that has one of these is a language's installation, and is needed whole.
_INSTALLATION_MARKS = """
    pyvenv.cfg conda-meta lib/python3*/os.py include/node shims pkg/tool lib/modules lib/rustlib
    Cellar bin/m2.conf tools/image
"""
# Of any other folder above a `bin`, only these are.
_SUPPORT_FOLDERS = ("lib", "lib64", "libexec", "include", "share")
_CREDENTIALS = """
    credentials credentials.toml credentials.json .condarc condarc .npmrc etc/npmrc pip.conf .env
    .netrc conda-meta/state
"""
# Never shown whole for a program's sake, nor is any folder above them.
_CROWDED = """
    .local/share .local/state .config .cache .cargo Desktop Documents Downloads
    /tmp /var/tmp /var/lib /etc /run /home /opt /dev /proc
"""
# Variables that name an installation. They are passed if that is shown for another reason.
_INSTALLATIONS = ("JAVA_HOME", "GOROOT")
_BEFORE_A_PROGRAM = r"\w+=\S*|env|exec|time|nice|nohup|timeout \S+|if|then|else|do|[!{]"
_PROGRAM = re.compile(
    rf"(?m)(?:^|[;&|(`])[ \t]*(?:(?:{_BEFORE_A_PROGRAM}) +)*+([\w.+-]+)(?![\w.+/=-])"
)


def programs_in(script: str) -> tuple[str, ...]:
    """The names that a shell script plainly looks up on PATH, for a policy's `programs`."""
    return tuple(dict.fromkeys(_PROGRAM.findall(script)))


def find_program(name: str, environ: Mapping[str, str] = os.environ) -> Path | None:
    """Where a program is, by its path or on the PATH of `environ`. Links are not resolved."""
    found = shutil.which(name, path=os.pathsep.join(search_path(environ)))
    return Path(found).absolute() if found else None


def search_path(environ: Mapping[str, str]) -> list[str]:
    """The folders on PATH. A relative one would mean whatever a repository puts there."""
    folders = environ.get("PATH", os.defpath).split(os.pathsep)
    return list(dict.fromkeys(os.path.normpath(f) for f in folders if f.startswith("/")))


@attrs.define
class Needs:
    """Host paths to show read-only, gathered program by program."""

    environ: Mapping[str, str]
    # Folders that a box could write. A link in one of them says nothing about what to show.
    untrusted: tuple[str, ...] = ()
    paths: set[str] = attrs.Factory(set)
    links: dict[str, str] = attrs.Factory(dict)
    secrets: set[str] = attrs.Factory(set)
    env: dict[str, str] = attrs.Factory(dict)
    _seen: set[str] = attrs.Factory(set)

    def copy(self, untrusted: Iterable[str]) -> "Needs":
        return Needs(
            self.environ,
            tuple(untrusted),
            set(self.paths),
            dict(self.links),
            set(self.secrets),
            dict(self.env),
            set(self._seen),
        )

    def add(self, path: str) -> str | None:
        """Show one file or folder, and the links that lead to it. Returns its real path."""
        real = self._follow(path)
        if real is None or self._is_shared(real):
            return None
        self.paths.add(real)
        return real

    def add_program(self, path: str, *, with_folder: bool = True) -> None:
        real = self.add(path) if os.path.isfile(path) and os.access(path, os.X_OK) else None
        if real is None:
            return
        for hop in (*trace(path)[1], real):
            self.add_venv(os.path.dirname(os.path.dirname(hop)))
        if within_any(real, _SYSTEM) and not with_folder:
            return
        folder = os.path.dirname(real)
        if "/node_modules/" in real:
            self.add(real.partition("/node_modules/")[0] + "/node_modules")
        elif os.path.basename(folder) in _PROGRAM_FOLDERS:
            self.add_program_folder(folder)
        elif with_folder:
            self.add_installation(folder)
        interpreter = self._interpreter(real)
        if interpreter and self._first_time(f"#!{interpreter}"):
            self.add_program(interpreter)

    def add_program_folder(self, folder: str) -> None:
        """Show a folder such as those on PATH, with what its programs load."""
        real = self.add(folder)
        if real is None or not self._first_time(real):
            return
        if not within_any(real, _SYSTEM) and os.path.basename(real) in _PROGRAM_FOLDERS:
            self._add_prefix(os.path.dirname(real))
        if not within_any(real, _SYSTEM) or within(real, "/usr/local"):
            for entry in listing(real):
                if entry.is_symlink():
                    self.add_program(entry.path, with_folder=False)

    def _add_prefix(self, prefix: str) -> None:
        if self._is_shared(prefix):
            if os.path.basename(prefix) == ".local":
                self._add_user_libraries(prefix)
        elif any(glob.glob(mark, root_dir=prefix) for mark in _INSTALLATION_MARKS.split()):
            self.add_installation(prefix)
            self.add_venv(prefix)
        else:
            for name in _SUPPORT_FOLDERS:
                if not os.path.islink(f"{prefix}/{name}"):
                    self.add(f"{prefix}/{name}")

    def _add_user_libraries(self, prefix: str) -> None:
        """What `pip install --user` and `npm install --global` put beside ~/.local/bin."""
        self.add(f"{prefix}/lib/node_modules")
        for library in glob.glob(f"{glob.escape(prefix)}/lib/python3*"):
            self.add(library)
            self.env["PYTHONUSERBASE"] = prefix

    def add_installation(self, folder: str) -> None:
        if real := self.add(folder):
            self.withhold_credentials(real)

    def add_download(self, path: str) -> None:
        """Show what a tool has fetched or made, which may be a virtual environment."""
        self.add_installation(path)
        self.add_venv(path)

    def withhold_credentials(self, folder: str) -> None:
        for name in _CREDENTIALS.split():
            if os.path.isfile(path := f"{folder}/{name}") and os.path.realpath(path) == path:
                self.secrets.add(path)

    def add_venv(self, folder: str) -> None:
        """Show a virtual environment, if that is what `folder` is, and its base interpreter."""
        if os.path.isfile(f"{folder}/pyvenv.cfg") and self._first_time(f"{folder}/pyvenv.cfg"):
            self.add_installation(folder)
            # A repository may have committed this link, and aimed it anywhere.
            python = f"{folder}/bin/python"
            if os.path.basename(os.path.realpath(python)).startswith(("python", "pypy")):
                self.add_program(python)

    def _interpreter(self, script: str) -> str | None:
        try:
            with open(script, "rb") as file:
                first_line = file.readline(512)
        except OSError:
            return None
        words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
        if words and os.path.basename(words[0]) == "env":
            words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        found = find_program(words[0], self.environ) if words and "\0" not in words[0] else None
        return str(found) if found else None

    def _follow(self, path: str) -> str | None:
        real, links = trace(path)
        if not os.path.exists(real) or any(within_any(p, self.untrusted) for p in (real, *links)):
            return None
        if os.geteuid() == 0 and not _needs_no_privilege(real):
            return None
        self.links.update(links)
        return real

    def _is_shared(self, folder: str) -> bool:
        """Whether a folder holds much else beside any one program."""
        return folder in _shared_folders(str(home_folder(self.environ)))

    def _first_time(self, key: str) -> bool:
        new = key not in self._seen
        self._seen.add(key)
        return new


@functools.cache
def _shared_folders(home: str) -> set[str]:
    places = [Path(os.path.realpath(home), place) for place in _CROWDED.split()]
    places += [place.resolve() for place in places]
    return {str(folder) for place in places for folder in (place, *place.parents)}


def _needs_no_privilege(path: str) -> bool:
    """Whether root can get to a path with no capabilities, as it must in a box."""
    while (folder := os.path.dirname(path)) != path:
        status = os.stat(folder)
        if status.st_uid != 0 and not status.st_mode & (0o011 if status.st_gid == 0 else 0o001):
            return False
        path = folder
    return True


def survey(environ: Mapping[str, str]) -> Needs:
    """What every box needs: the system, and the toolchains on the user's PATH."""
    needs = Needs(environ)
    for path in _SYSTEM:
        needs.add(path)
    for pattern in _SETTINGS.split():
        for path in glob.glob(f"/etc/{pattern}"):
            needs.add(path)
    for folder in search_path(environ):
        needs.add_program_folder(folder)
    for folder in environ.get("LD_LIBRARY_PATH", "").split(os.pathsep):
        if folder.startswith("/") and needs.add(folder):
            needs.env["LD_LIBRARY_PATH"] = environ["LD_LIBRARY_PATH"]
    for folder in ("/usr", "/usr/local", environ.get("CARGO_HOME", "/usr/local/cargo")):
        needs.withhold_credentials(os.path.realpath(folder))
    for ecosystem in ECOSYSTEMS.values():
        _add_ecosystem(ecosystem, needs)
    for name in _INSTALLATIONS:
        _name_if_shown(name, environ.get(name, ""), needs)
    return needs


def _add_ecosystem(ecosystem: Ecosystem, needs: Needs) -> None:
    """Without its variables, a tool would look for itself in a box's fresh HOME."""
    environ = needs.environ
    if pattern := ecosystem.variables:
        needs.env |= {name: environ[name] for name in environ if re.fullmatch(pattern, name)}
    for home in ecosystem.homes:
        place = str(home.find(environ))
        if os.path.isdir(place) and find_program(ecosystem.program, environ):
            needs.add_installation(place)
        if home.variable:
            _name_if_shown(home.variable, place, needs)


def _name_if_shown(variable: str, place: str, needs: Needs) -> None:
    if os.path.isdir(place) and within_any(os.path.realpath(place), needs.paths):
        needs.env[variable] = place
