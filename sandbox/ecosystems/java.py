"""Maven's and Gradle's downloads, and their settings without their credentials."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.ecosystems.files import Folder, home_folder, may_hold_credentials, text_of
from sandbox.ecosystems.loan import Loan
from sandbox.paths import listing

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAVEN = Folder(".m2")
GRADLE = Folder(".gradle", "GRADLE_USER_HOME")
# Maven uses a download only while the repository that it came from is still configured.
_SETTINGS = ("mirrors", "profiles", "activeProfiles", "pluginGroups", "offline")
_OF_A_PROFILE = ("id", "activation", "repositories", "pluginRepositories")
# Any other property is a build's own, and may be a credential under any name.
_OF_GRADLE = re.compile(r"(?:org\.gradle\.(?!project\.)|kotlin\.|android\.)[\w.-]+ *[=:].*[^\\]")
_USER_IN_URL = re.compile(r"(?<=://)[^/<\s]*@")


def lend_maven(loan: Loan) -> None:
    repository = MAVEN.find(loan.environ) / "repository"
    if (settings := _settings(repository.with_name("settings.xml"))) is not None:
        named = (settings.findtext("localRepository") or "").strip()
        named = re.sub(r"\$\{(user\.home|env\.HOME)\}", "~", named, count=1)
        if named:
            repository = home_folder(loan.environ) / named.removeprefix("~/")
        loan.write(".m2/settings.xml", _without_credentials(settings))
    if not listing(str(repository)):
        return
    loan.read.append(repository)
    if loan.installs:
        loan.unlink(".m2/repository")
    else:
        loan.link(".m2/repository", repository)
    # From 3.9, a box with a repository of its own also looks in this one. Maven splits at spaces.
    if not re.search(r"\s", str(repository)):
        option = shlex.quote(f"-Dmaven.repo.local.tail={repository}")
        loan.write(".mavenrc", f'MAVEN_OPTS="${{MAVEN_OPTS-}} "{option}\n')


def maven_sources(environ: Mapping[str, str]) -> str:
    """Maven's settings, as a box gets them."""
    settings = _settings(MAVEN.find(environ) / "settings.xml")
    return "" if settings is None else _without_credentials(settings)


def lend_gradle(loan: Loan) -> None:
    """Gradle reads a second cache beside its own."""
    lines = text_of(GRADLE.find(loan.environ) / "gradle.properties").splitlines()
    kept = [line for line in lines if _OF_GRADLE.fullmatch(line) and not may_hold_credentials(line)]
    if kept:
        loan.write(".gradle/gradle.properties", "\n".join(kept))
    caches = GRADLE.find(loan.environ) / "caches"
    if listing(str(caches / "modules-2")):
        loan.read.append(caches / "modules-2")
        loan.env["GRADLE_RO_DEP_CACHE"] = str(caches)


def _settings(file: Path) -> "Element | None":
    if not text_of(file):
        return None
    from xml.etree import ElementTree

    try:
        settings = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    for element in settings.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.clear()
    return settings


def _without_credentials(settings: "Element") -> str:
    from xml.etree import ElementTree

    settings[:] = [part for part in settings if part.tag in _SETTINGS]
    for profile in settings.iter("profile"):
        profile[:] = [part for part in profile if part.tag in _OF_A_PROFILE]
    return _USER_IN_URL.sub("", ElementTree.tostring(settings, "unicode"))
