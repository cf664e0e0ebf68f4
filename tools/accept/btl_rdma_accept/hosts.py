"""Reads lists of hosts, in the forms that mpirun, Slurm and people write them."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

MOST_HOSTS = 10_000
# A name never begins with a dash, so neither mpirun nor ssh can take it for an option.
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
# Each host gets one rank, so a count of slots means nothing here: "slots=4", "n1:4" or "n1 4".
SLOTS = r"\s(?:(?:max[_-]?)?slots(?:[_-]max)?|cpu|count)\s*=\s*\d+|(?<=[\w\]]):\d+(?![^\s,;])|(?<=[\w\]])\s+\d+\s*$"
# A comma within brackets does not end a word.
WORD = r"(?:\[[^\]]*\]|[^\s,;])+"


class BadHosts(ValueError):
    pass


def numbers_of(ranges: str, word: str) -> list[str]:
    """The numbers that "01-03,7" stands for."""
    numbers: list[str] = []
    for part in ranges.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not match or not span:
            raise BadHosts(f"{word!r} has no proper range; write it like n[1-4,7]")
        if len(numbers) + len(span) > MOST_HOSTS:
            raise BadHosts(f"{word!r} stands for more than {MOST_HOSTS} hosts")
        numbers += [str(number).zfill(len(match[1])) for number in span]
    return numbers


def expand(word: str) -> list[str]:
    names = [""]
    for index, part in enumerate(re.split(r"\[([^\]]*)\]", word)):
        endings = numbers_of(part, word) if index % 2 else [part]
        if len(names) * len(endings) > MOST_HOSTS:
            raise BadHosts(f"{word!r} stands for more than {MOST_HOSTS} hosts")
        names = [name + ending for name in names for ending in endings]
    if not all(re.fullmatch(NAME, name) and not name.isdigit() for name in names):
        raise BadHosts(f"{word!r} is not a host name or an IPv4 address")
    return [name.rstrip(".") for name in names]


def parse_hosts(text: str) -> list[str]:
    words = re.findall(WORD, re.sub(SLOTS, " ", text, flags=re.IGNORECASE))
    return [name for word in words for name in expand(word.strip("\"'"))]


def read_host_file(path: Path) -> list[str]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadHosts(f"cannot read the host file {path}: {error.strerror}") from error
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    names: list[str] = []
    for number, line in enumerate(data.decode(encoding, errors="replace").splitlines(), 1):
        try:
            names += parse_hosts(line.partition("#")[0])
        except BadHosts as error:
            raise BadHosts(f"{path}, line {number}: {error}") from error
    return names


def distinct(names: Iterable[str]) -> list[str]:
    """A scheduler's host file repeats a host for each of its slots."""
    first_spelling: dict[str, str] = {}
    for name in names:
        first_spelling.setdefault(name.lower(), name)
    return list(first_spelling.values())


def short_name(host: str) -> str:
    """The name without its domain. An address stays whole."""
    return host if re.fullmatch(r"[0-9.]+", host) else host.partition(".")[0].lower()


def some_of(names: Iterable[str], most: int = 8) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
