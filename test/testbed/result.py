"""What a command printed, and how it ended."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

LINES_SHOWN = 60
# Open MPI's search for components and its rulers, and the lines of tests that passed.
NOISE = r"\] (mca: b|select: )|^-{20}|^$|^ok |^\[( +OK | RUN +|-+)\]"


@dataclass(frozen=True)
class Result:
    """Patterns are regular expressions, and each is matched against single lines."""

    status: int
    output: str = field(repr=False)
    seconds: float = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def passed(self) -> bool:
        """For a program that prints "ok NAME" for each of its cases."""
        return self.ok and self.said("^ok ") and not self.said("^not ok ")

    @property
    def failed_in_order(self) -> bool:
        """The job ended with an error, and neither by a crash nor at a case's time limit."""
        return not self.ok and not self.said("time limit|Signal:")

    @property
    def counts(self) -> list[dict[str, Any]]:
        """What each run of fabric-counts printed."""
        return [json.loads(text) for text in self.find(r'(\{"hosts".*)')]

    def carried(self, host: str, since: int | None = None) -> dict[str, int]:
        """The bytes that each port of a simulated host sent and received in all, or after that one of `counts`."""
        def totals(counts: dict[str, Any]) -> dict[str, int]:
            ports = counts["hosts"][host]["ports"]
            return {name: port["sent_bytes"] + port["received_bytes"] for name, port in ports.items()}

        before = {} if since is None else totals(self.counts[since])
        return {name: total - before.get(name, 0) for name, total in totals(self.counts[-1]).items()}

    def lines(self, pattern: str = "") -> list[str]:
        return [line for line in self.output.splitlines() if re.search(pattern, line)]

    def said(self, pattern: str) -> bool:
        return bool(self.lines(pattern))

    def said_once(self, pattern: str) -> bool:
        return len(self.lines(pattern)) == 1

    def find(self, pattern: str) -> list[str]:
        """The pattern's first group, from each line that matches."""
        return [match[1] for line in self.output.splitlines() if (match := re.search(pattern, line))]

    def excerpt(self) -> str:
        """The beginning, where a cause is usually told, and the end."""
        lines = [line for line in self.output.splitlines() if not re.search(NOISE, line)]
        if len(lines) > LINES_SHOWN:
            lines[LINES_SHOWN // 3:-2 * LINES_SHOWN // 3] = ["..."]
        return "\n".join([*lines, f"status {self.status} after {self.seconds:.1f} s"])
