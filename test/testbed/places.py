"""A place is where a test runs: FABRIC[+CONNECTOR][+pml]/BUILD, such as rxe/5, ib+ibcm/asan or ib+pml/4."""

import re
from dataclasses import dataclass
from functools import cache

DRIVERS = ("rxe", "siw")
GENERIC_PROFILES = ("ib", "ib-no-ip", "roce", "iwarp-small", "mixed")
VENDOR_PROFILES = ("broadcom", "intel-iwarp", "chelsio", "mana", "sriov-ib", "fat-node")
# With -verbs, the plugin's direct path is off, and it posts and polls through libmlx5.
CONNECTX_FABRICS = ("connectx", "connectx-roce", "connectx-verbs", "connectx-roce-verbs")
SIMULATED = GENERIC_PROFILES + VENDOR_PROFILES + CONNECTX_FABRICS
FOREIGN_PROCESSORS = ("aarch64", "ppc64le")
BUILD_NAMES = ("4", "asan", "tsan", "clang", "source", "conda", *FOREIGN_PROCESSORS, "5")
GROUPS = {"bed": DRIVERS, "sim": GENERIC_PROFILES, "vendors": VENDOR_PROFILES, "mlx5": CONNECTX_FABRICS}
PMLS = ("ob1", "rdma")
SPELLING = (rf"({'|'.join(('host', *DRIVERS, *SIMULATED, *GROUPS))})(?:\+(oob|ibcm|rdmacm))?(\+pml)?"
            rf"/({'|'.join(BUILD_NAMES)})")


@dataclass(frozen=True)
class Place:
    fabric: str
    connector: str  # empty where the plugin chooses
    pml: str  # one of PMLS
    build: str

    def __str__(self) -> str:
        return "+".join(filter(None, (self.fabric, self.connector, "pml" if self.own_pml else ""))) + f"/{self.build}"

    @property
    def own_pml(self) -> bool:
        return self.pml == "rdma"

    def with_pml(self, pml: str) -> "Place":
        return make_place(self.fabric, self.connector, pml, self.build)

    @property
    def emulated(self) -> bool:
        return self.fabric in DRIVERS

    @property
    def simulated(self) -> bool:
        return self.fabric in SIMULATED

    @property
    def profile(self) -> str | None:
        """That of test/sim/run."""
        return self.fabric.removesuffix("-verbs") if self.simulated else None

    @property
    def series(self) -> str:
        """The major version of Open MPI."""
        return "5" if self.build in ("5", "conda") else "4"

    @property
    def system(self) -> str:
        """The build whose system the test runs on: 4 for this machine, and 5 for the Debian 13 root."""
        return "5" if self.build == "5" else "4"

    @property
    def simulator_build(self) -> str:
        """The simulated fabric is never sanitized, but it must load the same libnl as the plugin."""
        return "conda" if self.build == "conda" else self.system


@cache
def make_place(fabric: str, connector: str, pml: str, build: str) -> Place:
    """Equal places are one object, since pytest keeps a module's fixtures only while their parameter is identical."""
    place = Place(fabric, connector, pml, build)
    if place.emulated and build not in ("4", "5", "source", "conda"):
        raise ValueError(f"{place}: the emulated hosts run the builds 4, 5, source and conda only")
    return place


def parse_places(text: str) -> list[Place]:
    """Reads places that are set apart by spaces, and spells out the groups, such as "sim"."""
    places = []
    for word in text.split():
        if not (match := re.fullmatch(SPELLING, word)):
            raise ValueError(f"{word} is not a place; allowed is {SPELLING.replace('?:', '')}")
        fabric, connector, own_pml, build = match.groups("")
        pml = "rdma" if own_pml else "ob1"
        places += [make_place(one, connector, pml, build) for one in GROUPS.get(fabric, (fabric,))]
    return list(dict.fromkeys(places))
