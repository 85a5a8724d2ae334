"""The variables that a box starts with. Nothing else of the engine's environment gets in."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandbox.launch import Places
from sandbox.paths import real, within_any
from sandbox.policy import Policy
from sandbox.toolchains import find_program, search_path

_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_JAVA_OPTIONS = "JAVA_TOOL_OPTIONS"
# What PATH leads to was surveyed once, so it need not be resolved for each box either.
_real_folder = functools.cache(real)


def base_environment(
    environ: Mapping[str, str], policy: Policy, places: Places, *, confined: bool
) -> dict[str, str]:
    # The user's own tree must not lend its programs to a checkout of it.
    barred = [real(path) for path in (*policy.hidden, policy.appears_at) if path]
    named = [real(path) for path in (*policy.read, *policy.write)]
    reopened = [path for path in named if within_any(path, barred)]

    def usable(folder: str) -> bool:
        place = _real_folder(folder)
        return not within_any(place, barred) or within_any(place, reopened)

    folders = [*map(str, policy.path), *filter(usable, search_path(environ))]
    variables = {
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "PATH": os.pathsep.join(dict.fromkeys([*folders, "/usr/bin", "/bin"])),
        "HOME": str(places.home),
        "TMPDIR": str(places.temporary),
        # Git gives up on a file that it can see but not read, as under Landlock.
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    if confined and places.temporary != Path("/tmp") and find_program("java", environ):
        # Java heeds neither HOME nor TMPDIR.
        options = {"user.home": places.home, "java.io.tmpdir": places.temporary}
        variables[_JAVA_OPTIONS] = " ".join(f'-D{key}="{at}"' for key, at in options.items())
    passed = [*_LOCALE]
    if not confined:
        passed += [*_PROXIES, *map(str.upper, _PROXIES)]
    return variables | {name: environ[name] for name in passed if name in environ}


def proxy_variables(port: int, direct: Sequence[str]) -> dict[str, str]:
    """What makes each tool use a proxy on the box's loopback, for all but the `direct` hosts."""
    url, listed = f"http://127.0.0.1:{port}", ",".join(direct)
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": listed}
    usual |= {name.upper(): value for name, value in usual.items()}
    npm = {"npm_config_proxy": url, "npm_config_https_proxy": url, "npm_config_noproxy": listed}
    node = {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
    java = [
        *(f"-D{scheme}.proxyHost=127.0.0.1" for scheme in ("http", "https")),
        *(f"-D{scheme}.proxyPort={port}" for scheme in ("http", "https")),
        f"-Dhttp.nonProxyHosts={'|'.join(direct)}",
        # Maven 3.9 and 4 pass over the rest without these.
        "-Daether.connector.http.useSystemProperties=true",
        "-Daether.transport.apache.useSystemProperties=true",
    ]
    return {**usual, **npm, **node, _JAVA_OPTIONS: " ".join(java)}


def combined(*layers: Mapping[str, str]) -> dict[str, str]:
    """A later layer wins, but Java's options add up."""
    variables = {name: value for layer in layers for name, value in layer.items()}
    if options := [layer[_JAVA_OPTIONS] for layer in layers if _JAVA_OPTIONS in layer]:
        variables[_JAVA_OPTIONS] = " ".join(options)
    return variables
