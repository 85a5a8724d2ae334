import pytest

from engine.workspace.credentials import credentials_in


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X=https://me:pass%2Fword@host/simple", ["pass%2Fword", "pass/word", "bWU6cGFzcy93b3Jk"]),
        ("X=https://a-lone-token@host/", ["a-lone-token"]),
        ("UV_INDEX_OWN_PASSWORD=long-enough", ["long-enough"]),
        ('//host/:_authToken="long-enough"', ["long-enough"]),
        ("//host/:_authToken=${NAMED}", ["from-a-variable"]),
        ("<password>long-enough</password>\n  <username>somebody-else", ["long-enough"]),
        ("UV_INDEX_OWN_PASSWORD=\nUV_INDEX_OWN_USERNAME=somebody-else", []),
        ("registry=https://host:8080/@scope/name\nalways-auth=true\n_auth=short", []),
    ],
)
def test_credentials_are_found_and_nothing_else(text, expected):
    assert credentials_in(text, {"NAMED": "from-a-variable"}) == expected


@pytest.mark.slow
@pytest.mark.parametrize("half", [{"install": "true"}, {"files": ["calc.py"]}])
def test_files_and_install_go_together(project, half):
    ran = project.engine("check", project.mission("true", dependencies=half))
    assert ran.code == 2, ran
    assert "`files`" in ran.stderr
