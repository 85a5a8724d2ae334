"""The variables that a box starts with. Nothing else of the engine's environment gets in."""

import functools
import os
from collections.abc import Mapping

from sandbox.launch import Places
from sandbox.paths import real, within_any
from sandbox.policy import Policy
from sandbox.toolchains import search_path

_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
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
    passed = [*_LOCALE]
    if not confined:
        passed += [*_PROXIES, *map(str.upper, _PROXIES)]
    return variables | {name: environ[name] for name in passed if name in environ}
