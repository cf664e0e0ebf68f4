"""What a run finds out."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

Json = dict[str, Any]


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    NOT_RUN = "not run"  # the run was cut short, which fails it
    NOT_MEASURED = "not measured"  # UCX cannot run here, which does not


@dataclass
class Step:
    name: str
    outcome: Outcome = Outcome.NOT_RUN
    command: list[str] = field(default_factory=list)
    seconds: float = 0
    notes: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    output: str = ""


@dataclass(frozen=True)
class HostFacts:
    name: str
    kernel: str
    locked_memory: str
    info: Json  # from btl-rdma-info


@dataclass(frozen=True)
class PairSpeed:
    hosts: tuple[str, str]
    microseconds: float
    megabytes_per_second: float
    messages_per_second: float


@dataclass
class Results:
    steps: list[Step]
    hosts: list[HostFacts] = field(default_factory=list)
    # For each host, the ports that must carry traffic.
    rails: dict[str, set[str]] = field(default_factory=dict)
    speeds: dict[str, list[PairSpeed]] = field(default_factory=dict)
    ucx_version: str = ""
    seconds: float = 0
    cut_short_by: str = ""

    @property
    def passed(self) -> bool:
        return all(step.outcome in (Outcome.PASSED, Outcome.NOT_MEASURED) for step in self.steps)
