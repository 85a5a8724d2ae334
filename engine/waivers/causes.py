"""Tells what a pass owes to the change's own definition: which files, and which old tests."""

import re
from collections.abc import Sequence

import attrs

from engine import runners
from engine.checks.result import CheckResult, newly_failed
from engine.waivers.experiment import Experiment, single_tests
from engine.waivers.search import Need, find_needs
from engine.waivers.versions import ChangedFiles, read_versions


@attrs.frozen
class LostTest:
    """An old test that, in its old form, fails or no longer runs."""

    id: str
    output: str
    files: tuple[str, ...]  # whose changes the check needs on its account


@attrs.frozen(kw_only=True)
class Causes:
    texts: ChangedFiles
    kept: frozenset[str] = frozenset()  # the check passes with all else put back
    settings: Sequence[Need] = ()  # and scripts
    tests: Sequence[LostTest] = ()
    whole_check: Need | None = None  # where no test can be told apart


async def find_causes(experiment: Experiment, with_old: CheckResult) -> Causes:
    """Explain `with_old`, the check's result with all of the base's definition."""
    check = experiment.check
    texts = await _texts_of(experiment)
    causes = await _search(experiment, texts, with_old) if with_old.failure else Causes(texts=texts)

    settings = list(causes.settings)
    if causes.kept.isdisjoint(check.old.configuration):
        hiding = await check.failure_under_old_configuration(experiment.commit, experiment.own)
        if hiding:
            settings.append(Need(tuple(check.old.configuration), hiding))
    known = {test.id for test in causes.tests}
    silenced = [test for test in _silenced(experiment, texts, with_old) if test.id not in known]
    return attrs.evolve(causes, settings=settings, tests=[*causes.tests, *silenced])


async def silenced_tests(experiment: Experiment, with_old: CheckResult) -> list[str]:
    """Return the old tests that ran in `with_old`, and that the change keeps from running."""
    if with_old.run.ran <= experiment.own.run.ran:
        return []
    return [test.id for test in _silenced(experiment, await _texts_of(experiment), with_old)]


async def _texts_of(experiment: Experiment) -> ChangedFiles:
    check = experiment.check
    old_forms = {**dict.fromkeys(experiment.without_new_tests), **experiment.old_forms}
    workdir = check.runner.mission.workdir
    return await read_versions(check.store, old_forms, experiment.commit, workdir)


async def _search(experiment: Experiment, texts: ChangedFiles, with_old: CheckResult) -> Causes:
    failing = filter(None, map(texts.text_of, experiment.failed_in(with_old.run)))
    edited_homes = {text.file.path for text in failing if text.is_changed}
    new_tests = list(experiment.without_new_tests)
    old_tests = [path for path in experiment.paths_of("test", "data") if path not in edited_homes]
    settings = experiment.paths_of("settings", "script")
    # What depends on others goes back first, so that it does not hold them in place.
    needs = await find_needs(experiment.trial, edited_homes, [new_tests, old_tests, settings])

    settings_needs = [need for need in needs if need.paths[0] in settings]
    test_needs = [need for need in needs if need.paths[0] not in settings]
    kept = frozenset({*edited_homes, *_paths_in(needs)})
    causes = Causes(texts=texts, kept=kept, settings=settings_needs)
    if settings_needs:
        with_old = await experiment.old_tests(kept=_paths_in(settings_needs))
        if with_old.failure is None:
            return causes

    if _tells_tests_apart(experiment, with_old):
        lost = await _lost_tests(experiment, causes, with_old, test_needs)
        unexplained = _unexplained(experiment, texts, test_needs, lost)
        return attrs.evolve(causes, tests=lost, whole_check=unexplained)
    files = sorted(kept.difference(settings))
    is_harmless = experiment.has_report or all(texts.files[p].gains_only_tests for p in files)
    only_adds_tests = files and is_harmless and texts.only_add_tests(files)
    if only_adds_tests and _wants_new_tests(experiment, with_old):
        return causes
    return attrs.evolve(causes, whole_check=Need(tuple(files), with_old))


def _tells_tests_apart(experiment: Experiment, result: CheckResult) -> bool:
    run = result.run
    is_whole = run.failure is None and not run.report_problem
    whole_files = run.failed - single_tests(run, run.failed)
    is_newly_unloaded = run.failed_to_load and not whole_files <= experiment.own.run.failed
    return bool(run.tests) and is_whole and not is_newly_unloaded


def _wants_new_tests(experiment: Experiment, result: CheckResult) -> bool:
    """Return whether a check may have failed since it names new tests, or measures coverage."""
    run, check = result.run, experiment.check
    if not run.exit_code or run.failure or newly_failed(check.bound.check, run, check.on_base):
        return False
    if experiment.has_report:
        return not run.ran_tests and not experiment.check.on_base.ran_tests
    return experiment.definition.measures_coverage


async def _lost_tests(
    experiment: Experiment, causes: Causes, with_old: CheckResult, needs: Sequence[Need]
) -> list[LostTest]:
    texts, on_base = causes.texts, experiment.check.on_base
    outputs = _outputs(experiment, with_old)
    # A first failure may have kept the command from getting as far as these.
    unreached = on_base.ran - with_old.run.ran
    for need in needs:
        failures = _outputs(experiment, need.without)
        outputs |= {name: output for name, output in failures.items() if name in unreached}

    passing = await experiment.trial(causes.kept)
    for name in on_base.without_suites(await experiment.check.required_missing(with_old.run)):
        text = texts.text_of(name)
        home = text.file.path if text else texts.file_named_by(name)
        is_skipped = name in (with_old.run.tests or {})
        passes_in_old_form = name in passing.run.ran and home not in causes.kept
        if is_skipped or not passes_in_old_form:
            outputs.setdefault(name, "")

    broken_by = [(need, need.without.run.failed, need.without.run.failed_to_load) for need in needs]
    # These were kept for an edited test's sake, and may be what mends other tests too.
    untried = causes.kept.difference(_paths_in([*needs, *causes.settings]))
    lost = []
    for name, output in sorted(outputs.items()):
        files = {
            path
            for need, failed, stops_loading in broken_by
            if name in failed or stops_loading
            for path in need.paths
        }
        text = texts.text_of(name)
        if text and text.is_changed:
            files.add(text.file.path)
        if text is None:
            files.update(causes.kept & {texts.file_named_by(name)})
        if not files:
            files.update(untried if name in passing.run.ran else _paths_in(causes.settings))
        lost.append(LostTest(name, output, tuple(sorted(files))))
    return lost


def _outputs(experiment: Experiment, result: CheckResult) -> dict[str, str]:
    tests = result.run.tests or {}
    failed = experiment.failed_in(result.run)
    # Go fails a test with its subtest. With no output of its own, it adds nothing to the question.
    parents = {name.rpartition("/")[0] for name in failed}
    return {
        name: tests[name].detail or "It fails."
        for name in failed
        if tests[name].detail or name not in parents
    }


def _unexplained(
    experiment: Experiment, texts: ChangedFiles, needs: Sequence[Need], lost: Sequence[LostTest]
) -> Need | None:
    """Return the needed files that no single test accounts for.

    A file of reported tests is not among them. Its old tests are known to pass, so the check needs
    its new ones, as a bar for coverage does.
    """
    if not needs:
        return None
    explained = {path for test in lost for path in test.files}
    explained.update(experiment.without_new_tests)
    explained.update(filter(None, map(texts.new_home_of, experiment.own.run.ran)))
    others = [need for need in needs if not explained.issuperset(need.paths)]
    paths = [path for path in _paths_in(others) if path not in explained]
    return Need(tuple(paths), others[0].without) if others else None


def _silenced(experiment: Experiment, texts: ChangedFiles, with_old: CheckResult) -> list[LostTest]:
    """Return the old tests that the change leaves as they were, but keeps from running."""
    own, on_base = experiment.own.run, experiment.check.on_base
    stopped = single_tests(on_base, (on_base.ran & with_old.run.ran) - own.ran)
    stopped = {name for name in stopped if not runners.is_stray_error(name)}
    if not stopped:
        return []
    still_run = {_function_of(name) for name in own.ran}
    old_tests = experiment.paths_of("test", "data")
    may_have_removed_cases = any(not texts.files[path].only_adds_lines for path in old_tests)
    suspects = (*experiment.without_new_tests, *experiment.paths_of("settings", "script"))
    silenced = []
    for name in sorted(stopped):
        if _function_of(name) in still_run:
            continue
        text = texts.text_of(name)
        is_untouched = not text.is_changed if text else not may_have_removed_cases
        if is_untouched:
            files = (text.file.path,) if text else suspects or tuple(old_tests)
            silenced.append(LostTest(name, "", files))
    return silenced


def _function_of(test_id: str) -> str:
    """Return a test's id without the case that pytest or Go adds to it."""
    home, _, name = (runners.subtest_parent(test_id) or test_id).partition("::")
    is_title = re.search(r"\.(?:[cm]?[jt]sx?|bats)$", home)  # which may hold any text
    return f"{home}::{name if is_title else re.split(r'[/[]', name)[0]}"


def _paths_in(needs: Sequence[Need]) -> list[str]:
    return [path for need in needs for path in need.paths]
