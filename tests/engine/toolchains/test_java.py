"""Maven and Gradle. Debian's packages stand in for a remote repository."""

from pathlib import Path

import pytest

from engine.onboarding.project import find_suites
from tests.engine.runners.conftest import Project as OneCheck
from tests.engine.toolchains.kit import (
    SECRET,
    counts,
    finds_no_secret,
    home_of,
    in_their_shell,
    put_on_path,
    write_home,
)
from tests.sandbox.forms import web_server
from tests.support.missions import MEND
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

DEBIAN = Path("/usr/share/maven-repo")
QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SOURCES = {
    "src/main/java/Calc.java": "class Calc { static int add(int a, int b) { return a - b; } }",
    "src/test/java/CalcTest.java": """import static org.junit.Assert.*;
        public class CalcTest {
            @org.junit.Test public void adds() { assertEquals(5, Calc.add(2, 3)); }
            @org.junit.Test public void addsNothing() { assertEquals(2, Calc.add(2, 0)); }
        }""",
}
STALE = '<testsuite><testcase classname="Gone" name="gone"/></testsuite>'


def packaged(path):
    """The version that Debian has of an artifact."""
    versions = sorted(each.name for each in (DEBIAN / path).glob("[0-9]*[0-9]"))
    if not versions:
        pytest.skip(f"{DEBIAN / path} is missing: .ci/run names the Debian packages")
    return versions[-1]


def pom(body):
    named = "<groupId>a</groupId><artifactId>calc</artifactId><version>1</version>"
    return f"<project><modelVersion>4.0.0</modelVersion>{named}{body}</project>"


def settings(url):
    return f"""<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
        <mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors>
        <servers><server><id>ours</id><password>{SECRET}</password></server></servers>
        <profiles><profile><id>a</id><properties><pin>{SECRET}</pin></properties></profile></profiles>
    </settings>"""


def test_maven_borrows_the_users_downloads_and_names_each_test(project, monkeypatch):
    need_program("mvn")
    plugins = "".join(
        f"<plugin><artifactId>{name}</artifactId>"
        f"<version>{packaged(f'org/apache/maven/plugins/{name}')}</version></plugin>"
        for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin")
    )
    body = f"""<properties><maven.compiler.release>11</maven.compiler.release></properties>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
        <version>{packaged("junit/junit")}</version></dependency></dependencies>
        <build><plugins>{plugins}</plugins></build>"""
    stale = {"old/target/surefire-reports/TEST-Gone.xml": STALE, ".gitignore": "/target"}
    project.commit({"tests/test_calc.py": None, "pom.xml": pom(body), **SOURCES, **stale})
    write_home(project, {".m2/settings.xml": settings(DEBIAN.as_uri())})
    project.env["MAVEN_OPTS"] = f"{QUICK} -Duser.home={home_of(project)}"
    in_their_shell(project, "mvn -B -q test -Dmaven.test.failure.ignore")

    monkeypatch.setenv("HOME", project.env["HOME"])
    [suite] = find_suites(project.path)
    worker = f"{finds_no_secret(project)} && {MEND.replace('calc.py', 'src/main/java/Calc.java')}"
    quick = {"env": {"MAVEN_OPTS": QUICK}}
    ran = project.run(worker, checks=suite.test, setup=suite.setup, sandbox=quick)
    assert (ran.code, counts(ran)) == (0, [{"failed": 1, "passed": 1}, {"passed": 2}]), ran
    assert "fail_to_pass" in ran.result["evidence"]


@pytest.mark.parametrize(("maven", "kind"), [("debian", "bwrap"), ("newer", "landlock")])
def test_java_in_setup_goes_through_the_proxy(project, maven, kind):
    """The mirror's name resolves nowhere, so only the user's own proxy can answer for it."""
    need_program("mvn")
    if maven == "newer":
        put_on_path(project, need_part("java-builds/env/bin"))
    parent = "<groupId>a</groupId><artifactId>parent</artifactId><version>1</version>"
    project.commit({"pom.xml": pom(f"<parent>{parent}</parent>")})
    write_home(project, {".m2/settings.xml": settings("http://mirror.test:81/m")})
    served = pom("<packaging>pom</packaging>").replace("calc", "parent").encode()
    with web_server({"http://mirror.test:81/m/a/parent/1/parent-1.pom": served}) as proxy:
        project.env["http_proxy"] = f"http://127.0.0.1:{proxy.port}"
        sandbox = {"kind": kind, "env": {"JAVA_TOOL_OPTIONS": QUICK}}
        mission = project.mission(MEND, setup="mvn -B -q validate", sandbox=sandbox)
        ran = project.engine("check", "--setup", mission)
    assert (ran.code, bool(proxy.seen)) == (0, True), ran


def test_gradle_names_each_test_and_says_when_it_stopped(tmp_path):
    need_program("javac")
    packaged("junit/junit")
    project = OneCheck(tmp_path)
    project.env["PATH"] += f":{need_part('java-builds/env/bin')}"
    project.env |= {"GRADLE_USER_HOME": str(tmp_path / "gradle"), "JAVA_TOOL_OPTIONS": QUICK}
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    build = """plugins { id 'java' }
        dependencies { testImplementation files('/usr/share/java/junit4.jar',
                                                '/usr/share/java/hamcrest.jar') }"""
    project.write({"build.gradle": build, **SOURCES, "a/build/test-results/TEST-Gone.xml": STALE})
    project.write({"settings.gradle": "include 'a'"})
    ran = project.run("gradle --no-daemon --offline test")
    assert ran.statuses == {"CalcTest::adds": "failed", "CalcTest::addsNothing": "passed"}
    assert ran.report.problem
