import pytest

GOOD = '<testsuite name="s"><testcase classname="c" name="t"/></testsuite>'


def read(project, xml):
    project.write({"source": xml})
    return project.run("cp source r.xml", junit="r.xml")


def test_statuses_and_ids(project):
    outcome = read(
        project,
        """<?xml version="1.0"?><testsuites><testsuite name="s" tests="9" failures="1">
        <testcase classname="c" name="ok"><system-out>x</system-out><flakyFailure/></testcase>
        <testcase classname="c" name="ok"><failure message="why">\x1b[1mtrace</failure></testcase>
        <testcase name="error"><error/><skipped/></testcase>
        <testcase name="skip"><skipped/></testcase>
        <testcase name="off" status="notrun"/>
        </testsuite></testsuites>""",
    )
    assert outcome.statuses == {
        "c::ok": "passed",
        "c::ok #2": "failed",
        "s::error": "failed",
        "s::skip": "skipped",
        "s::off": "skipped",
    }
    assert outcome.report.problem is None
    assert outcome.report.tests["c::ok #2"].detail.startswith("why\n")


@pytest.mark.parametrize(
    ("xml", "problem"),
    [
        ("", "not valid XML"),
        (GOOD[:-5], "not valid XML"),
        ("<html/>", "not JUnit"),
        ("<testsuite>" * 200, "not JUnit"),
        ('<testsuite tests="3"/>', "lists none"),
        (GOOD.replace('name="s"', 'errors="1"'), "lists none"),
        ('<!DOCTYPE t [<!ENTITY a "aa">]>' + GOOD, "never expanded"),
    ],
)
def test_unusable_reports(project, xml, problem):
    assert problem in read(project, xml).report.problem


@pytest.mark.parametrize("junit", ["out/a/r.xml", "out", "out/**/*.xml", "**/*.xml", "."])
def test_stale_reports_go_and_other_files_stay(project, junit):
    project.write({"out/a/r.xml": GOOD, "out/pom.xml": "<project/>", "source": GOOD})
    outcome = project.run("true", junit)
    assert (outcome.expected, outcome.report) == (True, None)
    outcome = project.run("test -f out/pom.xml && cp source out/a/r.xml", junit)
    assert (outcome.statuses, outcome.report.problem) == ({"c::t": "passed"}, None)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("mkdir out; mkfifo out/r.xml", "not a regular file"),
        ("mkdir out; ln -s ../../outside/r.xml out/r.xml", "symbolic link"),
        ("ln -s ../outside out", "symbolic link"),
        ("mkdir out; truncate -s 1G out/r.xml", "larger than"),
    ],
)
def test_what_is_no_plain_file_in_the_checkout(project, command, problem):
    project.write({"../outside/r.xml": GOOD})
    outcome = project.run(command, "out/r.xml")
    assert problem in outcome.report.problem
    assert not outcome.report.tests
    for junit in ("out/r.xml", "out", "out/*.xml", "**/*.xml"):
        report = project.run("true", junit).report
        assert report is None or not report.tests
    assert (project.root / "outside/r.xml").exists()
