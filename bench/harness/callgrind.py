"""Instructions by library, from callgrind's dumps."""

import re
from collections import Counter
from pathlib import Path

SIMULATOR = "libsim"

# For each dump's name, the instructions of one repetition in each library and in "total".
Profiles = dict[str, dict[str, float]]


def command(directory: Path, *options: str) -> list[str]:
    return [
        # UCX would copy a kilobyte or more with `rep movsb`, which callgrind counts once for each byte.
        *"env UCX_BUILTIN_MEMCPY_MIN=inf".split(),
        *"valgrind -q --tool=callgrind --instr-atstart=no --compress-strings=no --compress-pos=no".split(),
        f"--callgrind-out-file={directory}/dump",
        *options,
    ]


def library_of(path: str) -> str:
    name = re.sub(r"(-rdmav\d+)?\.so.*", "", Path(path).name)
    if name.startswith(SIMULATOR):
        return SIMULATOR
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


def profile(costs: Counter[str], repetitions: int) -> dict[str, float]:
    each = {library: cost / repetitions for library, cost in costs.most_common()}
    shown = {library: round(cost, 1) for library, cost in each.items() if cost >= 0.5}
    return {"total": round(sum(each.values()), 1)} | shown


def named_dumps(directory: Path) -> dict[str, tuple[Path, int]]:
    """Each name's last dump, and its repetitions."""
    dumps = {}
    for path in sorted(directory.glob("dump.*"), key=lambda path: int(re.findall(r"\d+", path.name)[0])):
        if named := re.search(r"^desc: Trigger: Client Request: (\S+) (\d+)", path.read_text(), re.MULTILINE):
            dumps[named[1]] = (path, int(named[2]))
    return dumps


def read_profiles(directory: Path) -> Profiles:
    return {name: profile(read_dump(path.read_text()), count) for name, (path, count) in named_dumps(directory).items()}


def keep_dump(path: Path, kept: Path) -> None:
    """Without the calls that were under way throughout, whose cost callgrind_annotate takes for the caller's own."""
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.write_text(re.sub(r"^(c(ob|fi|fn)=.*\n)*calls=0 .*\n.*\n", "", path.read_text(), flags=re.MULTILINE))


def other_threads_dumps(directory: Path) -> list[Path]:
    """With --separate-threads=yes, all but the main thread are dumped at the end."""
    return [path for path in directory.glob("dump-*") if path.name != "dump-01"]


def other_threads(directory: Path) -> int:
    return sum(read_dump(path.read_text()).total() for path in other_threads_dumps(directory))
