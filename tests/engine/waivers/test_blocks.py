"""Finding a test's text in its file."""

import random

import pytest

from engine.journal.events import Waiver
from engine.waivers.blocks import block_of, blocks_in
from engine.waivers.edited import edited_tests
from engine.waivers.versions import ChangedFiles, Versions

PYTHON = '''import pytest

def helper():
    return 1

class TestFee:
    @pytest.mark.parametrize(
        "n", [1, 2]
    )
    def test_flat(
        self, n
    ):
        text = """
def test_inside_a_string():
"""
# a comment at the margin
        assert THIS

    def test_other(self):
        pass

def test_flat():
    pass
'''
JAVASCRIPT = """describe('the fee', () => {
  it.skip("isn't free", () => {
    const page = `
it('inside a string', 1)
`;
    THIS;
  });
  it(
    'moved down',
    () => {},
  );
});
"""
GO = "package x\n\nfunc TestFee(t *testing.T) {\n\tTHIS\n}\n\nfunc TestTax(t *testing.T) {}\n"
RUST = """fn fee<'a>() {}
#[cfg(test)]
mod tests {
    #[test]
    #[should_panic]
    fn flat() {
        THIS
    }
    #[test]
    fn other() {}
}
"""
BATS = '@test "adds up" {\n  THIS\n}\n\n@test "other" {\n  true\n}\n'


@pytest.mark.parametrize(
    ("path", "source", "test_id", "first", "last", "count"),
    [
        (
            "t.py",
            PYTHON,
            "t.py::TestFee::test_flat[1/2::x]",
            "@pytest.mark.parametrize(",
            "THIS",
            3,
        ),
        ("t.py", PYTHON, "pkg.t.TestFee.test_flat (n=1)", "@pytest.mark.parametrize(", "THIS", 3),
        ("t.js", JAVASCRIPT, "t.js::the fee > isn't free", "it.skip(", "});", 2),
        ("x_test.go", GO, "example.com/x::TestFee/a_case", "func TestFee", "}", 2),
        ("lib.rs", RUST, "src/lib.rs::price::tests::flat", "#[test]", "}", 2),
        ("t.bats", BATS, "t.bats::adds up", '@test "adds up"', "}", 2),
    ],
)
def test_a_reported_test_is_found_whole(path, source, test_id, first, last, count):
    blocks = blocks_in(path, source)
    text = blocks[block_of(test_id, blocks)].text.strip()
    assert text.startswith(first)
    assert text.endswith(last)
    assert "THIS" in text
    assert "other" not in text
    assert sum(block.is_test for block in blocks.values()) == count


def test_a_second_definition_is_part_of_the_test_that_it_replaces():
    blocks = blocks_in("t.py", "def test_a():\n    assert 1\n\ndef test_a():\n    pass\n")
    assert blocks["test_a",].text.count("def test_a") == 2


def test_any_text_gives_blocks_that_are_parts_of_it():
    chance = random.Random(1)
    lines = (PYTHON + JAVASCRIPT + GO + RUST + BATS).split("\n")
    for _ in range(300):
        chosen = chance.choices(lines, k=chance.randrange(30))
        for block in blocks_in(chance.choice(["a.py", "a.js"]), "\n".join(chosen)).values():
            assert block.text.strip()
            assert set(block.text.split("\n")) <= set(chosen)


@pytest.mark.parametrize("title", ["when n > 0", "fixes #12", "a::b", "GET /a[0]"])
def test_a_title_may_hold_what_joins_an_id(title):
    blocks = blocks_in("t.js", f"describe('fee', () => {{\n  it('{title}', () => {{}});\n}});\n")
    assert block_of(f"t.js::(web) > fee > {title}", blocks) == ("fee", title)


@pytest.mark.parametrize(
    ("test_id", "names"),
    [
        ("t.py::Heir::test_a[1]", ("Mixin", "test_a")),
        ("pkg.t.Heir.test_a", ("Mixin", "test_a")),
        ("t.py::Heir::test_b", ("Heir", "test_b")),
        ("t.py::Stranger::test_a", None),
    ],
)
def test_an_inherited_test_is_found_in_its_base(test_id, names):
    source = (
        "class Mixin:\n    def test_a(self): ...\n    def test_b(self): ...\n"
        "class Heir(unittest.TestCase, Mixin):\n    def test_b(self): ...\n"
        "class Stranger(Imported): ...\n"
    )
    assert block_of(test_id, blocks_in("t.py", source)) == names


def test_an_inherited_test_that_has_a_waiver_is_not_noted_as_well():
    old = "class Mixin:\n    def test_a(self):\n        3\n    def test_b(self):\n        3\n"
    texts = ChangedFiles({"m.py": Versions("m.py", old, old.replace("3", "4"), None)}, ".")
    fields = {"check": "c", "kind": "test", "new_test": "unknown", "output": ""}
    waiver = Waiver(name="t.py::Case::test_a", files=("m.py",), **fields)
    named = [name for _, names in edited_tests(texts, [waiver]) for name in names]
    assert named == ["m.py::Mixin::test_b"]
