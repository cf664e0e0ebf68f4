"""Replaces what identifies a site. The same thing always gets the same stand-in, so the text still makes sense."""

import ipaddress
import os
import pwd
import re
from collections import defaultdict
from collections.abc import Iterable

from btl_rdma_accept.hosts import short_name

START, END = r"(?<![a-z0-9])", r"(?![a-z0-9])"
LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
# Open MPI writes host.PID and host.USER too, but a domain's last label begins with a letter.
DOMAIN = rf"(?:(?:\.{LABEL})*\.(?=[a-z]){LABEL})?"
IDENTIFIERS = {
    # Eight groups of four digits would also match as two GUIDs, so IPv6 addresses and GIDs come first.
    "address": rf"{START}(?:(?:[0-9a-f]{{1,4}}:){{7}}[0-9a-f]{{1,4}}"
               r"|(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*)?::(?:[0-9a-f]{1,4}:)*(?:\d+(?:\.\d+){3}|[0-9a-f]{1,4})"
               rf"|[0-9a-f]{{1,4}}(?::[0-9a-f]{{1,4}})*::|\d{{1,3}}(?:\.\d{{1,3}}){{3}}){END}",
    # Also hardware addresses, and the names that udev makes of both.
    "guid": rf"{START}(?:[0-9a-f]{{4}}(?::[0-9a-f]{{4}}){{3}}|[0-9a-f]{{2}}(?::[0-9a-f]{{2}}){{5,}}"
            rf"|(?:0x|(?:en|ib|roce|iw)x)?[0-9a-f]{{16}}|enx[0-9a-f]{{12}}){END}",
    "lid": rf"(?<=lid[ =])(?:0x[0-9a-f]+|\d+){END}",
}


def own_names() -> tuple[set[str], set[str]]:
    """The user's names and home directories."""
    accounts = [account for account in map(account_of, {os.getuid(), os.geteuid()}) if account]
    users = {os.getenv(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")} | {user for user, _ in accounts}
    users |= {user.partition("@")[0] for user in users}
    homes = {os.getenv("HOME", "")} | {home for _, home in accounts}
    return users - {""}, {path.rstrip("/") for home in homes - {""} for path in (home, os.path.realpath(home))} - {""}


def account_of(uid: int) -> tuple[str, ...]:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return ()
    return account.pw_name, account.pw_dir


def any_of(texts: Iterable[str]) -> str:
    """The longest wins, so that n1 is not found in n1-ib."""
    return "(?:" + ("|".join(map(re.escape, sorted(set(texts), key=len, reverse=True))) or "(?!)") + ")"


class Anonymiser:
    def __init__(self, hosts: list[str], users: set[str], homes: set[str]) -> None:
        """The hosts are numbered in the order given."""
        self.numbers: dict[str, dict[str, int]] = defaultdict(dict)
        for host in hosts:
            self.stand_in("host", short_name(host))
        names = [short_name(host) for host in hosts if not re.fullmatch(r"[0-9.]+", host)]
        domains = [host.partition(".")[2] for host in hosts if short_name(host) != host.lower()]
        stems = [name[:digit.start()] for name in names for digit in re.finditer(r"\d", name) if digit.start()]
        # A host's other interfaces are often named like node01ib0.
        suffix = r"(?:(?<=\d)[a-z]+\d*)?"
        known = {
            "home": rf"(?:{any_of(homes)}|/home/[\w.-]+)(?![\w-])",
            "hosts": rf"{START}{any_of(stems)}\[[\d:,-]+\](?:[\w-]|\[[\d:,-]+\])*{DOMAIN}",
            "host": rf"{START}(?:{any_of(names)}{suffix}{END}{DOMAIN}"
                    rf"|(?:{LABEL}\.)*{any_of(filter(None, domains))}{END})",
            "user": rf"{START}{any_of(users)}{END}",
        }
        self.names = self.compile(known)
        self.everything = self.compile({**IDENTIFIERS, **known})

    @staticmethod
    def compile(patterns: dict[str, str]) -> "re.Pattern[str]":
        return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()), re.IGNORECASE)

    def stand_in(self, kind: str, value: str) -> str:
        numbers = self.numbers[kind]
        return f"<{kind}-{numbers.setdefault(value, len(numbers) + 1)}>"

    def replace(self, match: "re.Match[str]") -> str:
        kind, value = str(match.lastgroup), match[0].lower()
        if kind == "host" or (kind == "address" and value in self.numbers["host"]):
            return self.stand_in("host", short_name(value))
        if kind == "address":
            try:
                value = str(ipaddress.ip_address(value))
            except ValueError:
                pass  # It looks like one, so it is left out all the same.
        return self.stand_in(kind, value)

    def text(self, text: str) -> str:
        return self.everything.sub(self.replace, text)

    def version(self, text: str) -> str:
        """A version may have four numbers, as an address has."""
        return self.names.sub(self.replace, text)
