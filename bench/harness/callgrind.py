"""Instructions by library, from callgrind's dumps."""

import re
from collections import Counter
from pathlib import Path

SIMULATOR = "libsim"

# For each dump's name, the instructions of one repetition in each library and in "total".
Profiles = dict[str, dict[str, float]]


def command(directory: Path, *options: str) -> list[str]:
    return [
        *"valgrind -q --tool=callgrind --instr-atstart=no --compress-strings=no --compress-pos=no".split(),
        f"--callgrind-out-file={directory}/dump",
        *options,
    ]


def library_of(path: str) -> str:
    name = re.sub(r"(-rdmav\d+)?\.so.*", "", Path(path).name)
    # Together, since one calls the other for the simulator too.
    return "libc" if name in ("libstdc++", "ld-linux-x86-64", "???") else name


def read_dump(text: str) -> Counter[str]:
    """The simulated fabric is left out, along with all that it calls."""
    costs: Counter[str] = Counter()
    library = callee = ""
    is_call = False
    for line in text.splitlines():
        if line.startswith("ob="):
            library = callee = library_of(line[3:])
        elif line.startswith("cob="):
            callee = library_of(line[4:])
        elif line.startswith("calls="):
            is_call = True
        elif line[:1].isdigit():
            cost = int((line.split() + ["0"])[1])
            if not is_call and library != SIMULATOR:
                costs[library] += cost
            elif is_call and library == SIMULATOR != callee:
                costs[callee] -= cost
            is_call, callee = False, library
    return costs


def read_profiles(directory: Path) -> Profiles:
    profiles: Profiles = {}
    for path in sorted(directory.glob("dump*")):
        text = path.read_text()
        if named := re.search(r"^desc: Trigger: Client Request: (\S+) (\d+)", text, re.MULTILINE):
            costs = {library: cost / int(named[2]) for library, cost in read_dump(text).most_common()}
            shown = {library: round(cost, 1) for library, cost in costs.items() if cost >= 0.5}
            profiles[named[1]] = {"total": round(sum(costs.values()), 1)} | shown
    return profiles
