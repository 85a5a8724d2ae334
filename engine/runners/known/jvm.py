"""Maven and Gradle. They write JUnit XML unasked, so they and their wrappers need no shim."""

import os
import re
import shutil
from pathlib import Path

from engine.runners.nearby import Nearby
from engine.runners.runner import CheckCommand, EarlyStop, Instrumentation, Suite, TestRunner

_SUREFIRE_REPORTS = ("**/surefire-reports/**/TEST-*.xml", "**/failsafe-reports/**/TEST-*.xml")
_GRADLE_REPORTS = ("**/test-results/**/TEST-*.xml",)
_GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_GRADLE_BUILDS = (*_GRADLE_SETTINGS, "build.gradle", "build.gradle.kts")


def _instrument_maven(check: CheckCommand) -> Instrumentation:
    nearby = Nearby.read(check.script, check.cwd, ("pom.xml",))
    if not re.search(r"\bmvn[wd]?\b", nearby.scripts):
        return Instrumentation()
    stop = EarlyStop(b"Failed to execute goal", "add -Dmaven.test.failure.ignore")
    hides_modules = check.allows_failures and "<module>" in nearby.settings
    return Instrumentation(reports=_SUREFIRE_REPORTS, early_stop=stop if hides_modules else None)


def _instrument_gradle(check: CheckCommand) -> Instrumentation:
    nearby = Nearby.read(check.script, check.cwd, _GRADLE_SETTINGS)
    if not re.search(r"\bgradlew?\b", nearby.scripts):
        return Instrumentation()
    stop = EarlyStop(b"\nBUILD FAILED", "set `ignoreFailures` in the build")
    hides_modules = check.allows_failures and "include" in nearby.settings
    return Instrumentation(reports=_GRADLE_REPORTS, early_stop=stop if hides_modules else None)


def _program(folder: Path, name: str, wrapper: str, releases: Path) -> str:
    """A wrapper that has never run must download the tool, so the user's own is preferred then."""
    is_needed = releases.is_dir() or not shutil.which(name)
    return f"./{wrapper}" if (folder / wrapper).is_file() and is_needed else name


# Neither tool can download all that a test run needs without making one. So the user's downloads
# serve, and only where there are none does `setup` run the tests.
def _find_maven_suite(folder: Path) -> Suite | None:
    if not (folder / "pom.xml").is_file():
        return None
    home = Path.home() / ".m2"
    mvn = _program(folder, "mvn", "mvnw", home / "wrapper")
    has_downloads = (home / "repository").is_dir()
    setup = None if has_downloads else f"{mvn} -B -q test -Dmaven.test.failure.ignore"
    return Suite(f"{mvn} -B -o test", setup)


def _find_gradle_suite(folder: Path) -> Suite | None:
    is_gradles = any((folder / name).is_file() for name in _GRADLE_BUILDS)
    if not is_gradles or (folder / "pom.xml").is_file():
        return None
    home = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")
    gradle = _program(folder, "gradle", "gradlew", home / "wrapper")
    has_downloads = (home / "caches").is_dir()
    setup = None if has_downloads else f"({gradle} -q --continue test || true)"
    return Suite(f"{gradle} --offline --continue test", setup)


RUNNERS = (
    TestRunner(
        name="maven",
        mention=r"mvn[wd]?(?: \S+)* (?:test|verify)",
        instrument=_instrument_maven,
        code_suffixes=(".java",),
        find_suite=_find_maven_suite,
    ),
    TestRunner(
        name="gradle",
        mention=r"gradlew?(?: \S+)* (?:test|check)",
        instrument=_instrument_gradle,
        code_suffixes=(".java", ".kt"),
        find_suite=_find_gradle_suite,
    ),
)
