"""test/run itself: what it refuses, and that no test passes by skipping, hanging or checking nothing."""

import shutil

import pytest

from testbed.aliases import ALIASES
from testbed.marks import needs, places
from testbed.settings import SOURCE

pytestmark = [places("host/4"), needs(make="")]

SAMPLE_SUITE = """
import pytest
from testbed.marks import places

pytestmark = places("host/4")

def test_passes(host): assert host.run("true").ok
def test_two_cases_pass(host, tally): tally.cases(host.run("printf", "ok one\\\\nok two\\\\n"))
def test_skips(): pytest.skip()
def test_is_expected_to_fail(): pytest.xfail()
def test_asserts_nothing(host): host.run("true")
def test_hangs(host): assert not host.within(1).run("sleep", 100).ok
def test_prints_no_case(host, tally): tally.cases(host.run("true"))
def test_ends_badly(host, tally): tally.cases(host.run("sh", "-c", "echo ok one; exit 1"))
def test_one_case_fails(host, tally): tally.cases(host.run("echo", "not ok one"))
"""


def test_only_a_test_that_checks_something_and_ends_passes(host, scratch):
    for name in "lib", "testbed":
        shutil.copytree(SOURCE / "test" / name, scratch / "test" / name, copy_function=shutil.copyfile)
    (scratch / "test/suites/sample").mkdir(parents=True)
    for name in "run", "suites/conftest.py", "suites/pytest.ini":
        shutil.copy(SOURCE / "test" / name, scratch / "test" / name)
    (scratch / "test/suites/sample/test_sample.py").write_text(SAMPLE_SUITE)

    result = host.run(scratch / "test/run", "--no-build")
    assert result.status == 1
    assert result.find(r"^not ok sample (\w+)") == [
        "skips", "is_expected_to_fail", "asserts_nothing", "hangs", "prints_no_case", "ends_badly", "one_case_fails",
    ]
    assert result.lines()[-1] == "4 passed, 7 failed"


@pytest.mark.parametrize("words", ["--wrong", "no_such_suite", "ib/6", "rxe/asan", "hpcc", "units hpcc",
                                   "units -k no_such_test", "ib+pml+oob/4", "ib+pml+pml/4"])
def test_a_selection_that_matches_nothing_is_an_error(host, words):
    assert host.run(SOURCE / "test/run", "--no-build", "--list", *words.split()).status == 2


@pytest.mark.parametrize("words, listed", [
    ("hpcc bed+oob+pml/5 ib/4", "ib/4 rxe+oob+pml/5 siw+oob+pml/5"),
    ("--full mapping_growth", "ib+pml/4 ib/4 rxe+pml/4 rxe/4"),
])
def test_the_pml_is_part_of_a_place(host, words, listed):
    assert host.run(SOURCE / "test/run", "--no-build", "--list", *words.split()).find(r"^\w+ +(.*)") == [listed]


def test_each_alias_names_a_suite(host):
    listing = host.run(SOURCE / "test/run", "--no-build", "--list", "--full", *ALIASES)
    assert listing.ok
    assert set(listing.find(r"^(\w+) ")) == set(ALIASES.values())
