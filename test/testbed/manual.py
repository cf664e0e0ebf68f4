"""Finds the commands that the manual shows, so that tests can run them as typed."""

import re

from testbed.settings import SOURCE


def manual_commands(pattern: str) -> list[str]:
    """The lines of the README's and the docs' code blocks that match, without their comments."""
    pages = [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]
    lines = [line for page in pages for line in page.read_text().splitlines() if re.match(r"    [^ ]", line)]
    commands = {re.sub(" +#.*", "", line.lstrip()) for line in lines}
    return sorted(command for command in commands if re.search(pattern, command))
