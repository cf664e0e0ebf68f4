"""The parsers under libFuzzer: briefly, or for five minutes each."""

from testbed.marks import alone, needs, places
from testbed.settings import FULL, SOURCE

pytestmark = [places("host/4"), needs("btl_rdma_config.h", packages="clang libclang-rt-dev"), alone]


def test_parsers(host, tally):
    fuzzers = host.run(SOURCE / "test/fuzz/run", 300 if FULL else 3)
    tally.cases(fuzzers)
    assert len(fuzzers.lines("^(not )?ok ")) == len(list(SOURCE.glob("test/fuzz/*_fuzz.cpp")))
