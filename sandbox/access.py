"""The user's package index and certificate settings, for a box that installs things."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

import attrs

from sandbox.ecosystems import cargo, java
from sandbox.ecosystems.files import home_folder, text_of
from sandbox.ecosystems.table import ECOSYSTEMS
from sandbox.hosts import join_host, split_host
from sandbox.toolchains import find_program

_VARIABLES = re.compile(
    r"""SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE | NODE_EXTRA_CA_CERTS | GIT_SSL_CAINFO
    | PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|(CLIENT_)?CERT|(DEFAULT_)?TIMEOUT)
    | UV_((EXTRA_)?INDEX(_\w+)?|DEFAULT_INDEX|FIND_LINKS|INSECURE_HOST|NATIVE_TLS|HTTP_TIMEOUT)
    | (?i:NPM_CONFIG_(REGISTRY|CAFILE|STRICT_SSL)) | (COREPACK_NPM|YARN)_REGISTRY
    | CARGO_(HTTP_CAINFO|REGISTRIES_\w+_INDEX)
    | GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)""",
    re.VERBOSE,
)
_URL = re.compile(r"(?:https?|file)://[^\s,|\"'<]+")


@attrs.frozen
class SetupAccess:
    """To add to a policy's `env`, `read` and `allow_hosts`."""

    env: Mapping[str, str] = attrs.field(repr=False)
    read: tuple[Path, ...]
    hosts: tuple[str, ...]


def setup_access(environ: Mapping[str, str] = os.environ) -> SetupAccess:
    """Where package managers are told to download from, by variables and by files.

    A proxy among them does not get inside: the box's own proxy goes through it.
    """
    settings = {**_pip(environ), **_go(environ), **_cargo(environ), **environ}
    env = {name: value for name, value in settings.items() if _VARIABLES.fullmatch(name)}
    sources = [value for *_, value in cargo.sources(environ)]
    sources.append(java.maven_sources(environ))
    copied = [files for ecosystem in ECOSYSTEMS.values() for files in ecosystem.settings]
    sources += [text for files in copied for text in files.read_harmless(environ).values()]
    _add_uv(environ, env, sources)
    proxy = _add_npm(environ, env, sources) or settings.get("PIP_PROXY")
    proxy = proxy or settings.get("CARGO_HTTP_PROXY")
    # It also tells the box to keep a cache of its own, in place of the user's read-only one.
    env["CARGO_NET_OFFLINE"] = "false"

    files = [*env.values(), *env.get("SSL_CERT_DIR", "").split(os.pathsep)]
    files += [*env.get("PIP_FIND_LINKS", "").split(), *env.get("UV_FIND_LINKS", "").split(",")]
    hosts = []
    for text in (*env.values(), *sources):
        for found in _URL.findall(text):
            with contextlib.suppress(ValueError):
                url = urlsplit(found)
                if url.scheme == "file":
                    files.append(unquote(url.path))
                elif url.hostname:
                    port = url.port or (443 if url.scheme == "https" else 80)
                    hosts.append(join_host(*split_host(join_host(url.hostname, port))))
    read = [Path(file) for file in files if file.startswith("/") and os.access(file, os.R_OK)]
    if proxy and not {"http_proxy", "https_proxy", "all_proxy"} & set(map(str.lower, environ)):
        env |= {"http_proxy": proxy, "https_proxy": proxy}
    return SetupAccess(env, tuple(dict.fromkeys(read)), tuple(dict.fromkeys(hosts)))


def _config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or home_folder(environ) / ".config")


def _assignments(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines() if line.strip()[:1] not in "#;")
    return {key.strip(): value.strip().strip("\"'") for key, _, value in pairs}


def _pip(environ: Mapping[str, str]) -> dict[str, str]:
    """pip's files, in its own order, as the variables that mean the same."""
    import configparser

    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    shared = environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    files = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    files += [home_folder(environ) / ".pip/pip.conf", _config_home(environ) / "pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    for file in [*files, Path(chosen)] if chosen else files:
        with contextlib.suppress(configparser.Error):
            parser.read_string(text_of(file))
    return {
        "PIP_" + key.upper().replace("-", "_"): " ".join(value.split())
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }


def _go(environ: Mapping[str, str]) -> dict[str, str]:
    return _assignments(text_of(Path(environ.get("GOENV") or _config_home(environ) / "go/env")))


def _cargo(environ: Mapping[str, str]) -> dict[str, str]:
    table = cargo.settings(environ).get("http")
    settings = table.items() if isinstance(table, dict) else ()
    return {f"CARGO_HTTP_{key.upper()}": str(value) for key, value in settings}


def _add_uv(environ: Mapping[str, str], env: dict[str, str], sources: list[str]) -> None:
    import tomllib

    files = [_config_home(environ) / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    for file in [Path(environ["UV_CONFIG_FILE"])] if environ.get("UV_CONFIG_FILE") else files:
        with contextlib.suppress(tomllib.TOMLDecodeError):
            if urls := _URL.findall(repr(tomllib.loads(text_of(file)))):
                env["UV_CONFIG_FILE"] = str(file.absolute())
                sources += urls
                return


def _add_npm(environ: Mapping[str, str], env: dict[str, str], sources: list[str]) -> str | None:
    """Add npm's settings, and return its proxy.

    A file is shown only if a registry needs it: it often holds a token that can publish.
    """
    proxy = None
    named = {name.lower(): value for name, value in environ.items()}
    given = {name.lower() for name in env}
    node = find_program("node", environ)
    beside_node = node.resolve().parent.parent / "etc/npmrc" if node else None
    for_all_users = beside_node if beside_node and text_of(beside_node) else Path("/etc/npmrc")
    files = {
        "npm_config_userconfig": home_folder(environ) / ".npmrc",
        "npm_config_globalconfig": for_all_users,
    }
    for variable, usual in files.items():
        file = Path(named.get(variable) or usual).absolute()
        text = text_of(file)
        used = {name: environ[name] for name in re.findall(r"\$\{(\w+)\}", text) if name in environ}
        for name, value in used.items():
            text = text.replace(f"${{{name}}}", value)
        settings = _assignments(text)
        proxy = proxy or settings.get("https-proxy") or settings.get("proxy")
        for key in ("registry", "cafile", "strict-ssl"):
            name = f"npm_config_{key.replace('-', '_')}"
            if key in settings and name not in given:
                env[name] = settings[key]
                given.add(name)
        scoped = [value for key, value in settings.items() if key.endswith(":registry")]
        registry = named.get("npm_config_registry") or env.get("npm_config_registry", "")
        place = "//" + registry.partition("//")[2].partition("/")[0]
        if scoped or (registry and any(key.startswith((place, "_auth")) for key in settings)):
            env |= {variable: str(file), **used}
            sources += scoped
    return None if proxy in ("null", "false") else proxy
