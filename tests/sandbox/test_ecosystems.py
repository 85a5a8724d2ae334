"""What a box borrows of the user's tools."""

from pathlib import Path

import pytest

from sandbox import Policy, programs_in, setup_access
from sandbox.caches import lend
from sandbox.toolchains import survey
from tests.sandbox.forms import link, write


@pytest.fixture
def borrow(tmp_path, workspace):
    """Gives the user these files, and lends to a box whose HOME is `tmp_path / "box"`."""
    (tmp_path / "box").mkdir()

    def borrow(files, **policy):
        for name, text in files.items():
            write(tmp_path / "home" / name, text)
        environ = {"HOME": str(tmp_path / "home")}
        return lend(environ, Policy(workspace=workspace, **policy), tmp_path / "box", mounts=True)

    return borrow


@pytest.mark.parametrize(
    ("file", "in_setup"),
    [
        (".m2/repository/a.jar", False),
        (".m2/wrapper/dists/apache-maven-3.9.9/abc/bin/mvn", True),
        (".gradle/wrapper/dists/gradle-8.5-bin/abc/gradle-8.5/bin/gradle", True),
        (".cargo/registry/cache/a.crate", False),
        (".conda/envs/work/bin/python", False),
        ("micromamba/envs/work/bin/python", False),
        (".yarn/berry/cache/a.zip", False),
        (".cache/node/corepack/v1/pnpm/9.0.0/package.json", True),
        (".local/share/uv/python/cpython-3.13.1/bin/python", True),
    ],
)
def test_downloads_are_lent_and_taken_back_for_an_install(borrow, tmp_path, file, in_setup):
    loan = borrow({file: "theirs"})
    seen = tmp_path / "box" / file
    assert any(seen.resolve().is_relative_to(path) for path in loan.read)
    borrow({}, public_hosts=True)
    assert seen.exists() == in_setup


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".gradle/gradle.properties", "repoPassword=made-up"),
        (".gradle/gradle.properties", "gpr.pat=made-up\norg.gradle.project.pin=made-up"),
        (".gradle/gradle.properties", "android.signing.store.password=made-up"),
        (".gradle/init.gradle", "ext.nexusPass = 'made-up'"),
        (".gradle/init.d/a.gradle", "header('X-Api-Key', 'made-up')"),
        (".condarc", "channels: [https://a.test/t/made-up/b]"),
        (".yarnrc.yml", "npmAuthToken: made-up"),
        (".m2/settings.xml", "<s><mirrors><url>https://me:made-up@a.test</url></mirrors></s>"),
        (".m2/settings.xml", "<s><proxies>made-up</proxies><!-- made-up --></s>"),
        (".m2/settings.xml", "<broken>made-up"),
        (".cargo/config.toml", "registries.a = {index = 'https://a.test', token = 'made-up'}"),
        (".config/mise/config.toml", "tools.a = {version = '1', pin = 'made-up'}"),
    ],
)
def test_a_credential_among_settings_stays_out(borrow, tmp_path, file, text):
    loan = borrow({file: text, ".local/share/mise/shims/a": ""}, public_hosts=True)
    copied = [path.read_text() for path in (tmp_path / "box").rglob("*") if path.is_file()]
    access = setup_access(loan.environ)
    assert "made-up" not in repr((copied, loan.env, access.env, access.hosts))
    assert not any((tmp_path / "home" / file).is_relative_to(path) for path in loan.read)


def test_gradles_own_settings_are_kept_beside_a_credential(borrow, tmp_path):
    borrow({".gradle/gradle.properties": "pin=made-up\r\norg.gradle.jvmargs=-Xmx2g\r\n"})
    assert (tmp_path / "box/.gradle/gradle.properties").read_text() == "org.gradle.jvmargs=-Xmx2g"


def test_a_mirror_is_named_to_the_box_and_allowed_in_setup(borrow, tmp_path):
    loan = borrow({".condarc": "channel_alias: http://mirror.test:81/conda"})
    assert "mirror.test" in (tmp_path / "box/.condarc").read_text()
    assert "mirror.test:81" in setup_access(loan.environ).hosts


def test_a_link_that_a_box_left_in_its_home_is_not_followed(borrow, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    link(tmp_path / "box/.m2", tmp_path / "elsewhere")
    link(tmp_path / "box/.condarc", tmp_path / "elsewhere/file")
    borrow({".m2/settings.xml": "<settings/>", ".m2/repository/a": "", ".condarc": "a: b"})
    assert not any((tmp_path / "elsewhere").iterdir())


def test_a_version_managers_folder_is_shown_only_to_those_who_use_it(tmp_path):
    write(tmp_path / "data/mise/installs/a")
    program = write(tmp_path / "tools/mise", "", 0o755)
    environ = {"HOME": str(tmp_path / "home"), "XDG_DATA_HOME": str(tmp_path / "data"), "PATH": ""}
    assert "MISE_DATA_DIR" not in survey(environ).env
    needs = survey(environ | {"PATH": str(program.parent), "MISE_GITHUB_TOKEN": "made-up"})
    assert {name: Path(at) for name, at in needs.env.items()} == {
        "MISE_DATA_DIR": tmp_path / "data/mise"
    }


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("agent --fix backup", ["agent"]),
        (
            "cd a && A=1 env B=2 agent | tee log\nif lint; then ./own; fi",
            ["cd", "agent", "tee", "lint", "fi"],
        ),
        ("/opt/agent; bin/agent; A=agent", []),
    ],
)
def test_only_what_a_script_starts_is_a_program(script, names):
    assert list(programs_in(script)) == names
