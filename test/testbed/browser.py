"""Loads a page in Chromium. A suite that uses this has needs(..., packages="chromium")."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

# These keep Chromium from the network.
FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
         "--enable-logging=stderr", "--hide-scrollbars")


class Page(HTMLParser):
    """A page as the browser held it after its scripts had run."""

    def __init__(self, document: str, console: list[str]) -> None:
        super().__init__()
        # Errors of scripts, faulty drawings and attempts to load anything all show here.
        self.console = console
        self.tags: Counter[str] = Counter()
        self.classes: Counter[str] = Counter()
        self.attributes: set[str] = set()
        self.texts: list[str] = []
        self.feed(document)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags[tag] += 1
        self.attributes.update(name for name, _ in attrs)
        self.classes.update((dict(attrs).get("class") or "").split())

    def handle_data(self, data: str) -> None:
        if data.strip() and self.lasttag not in ("script", "style"):
            self.texts.append(data)


def load(path: Path, screenshot: Path | None = None, dark: bool = False, size: str = "1280,2400") -> Page:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *FLAGS, f"--user-data-dir={profile}", f"--window-size={size}", "--dump-dom"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium does not start as root with its sandbox.
        if screenshot:
            command.append(f"--screenshot={screenshot}")
        if dark:
            command.append("--blink-settings=preferredColorScheme=0")
        done = subprocess.run([*command, path.resolve().as_uri()], capture_output=True, encoding="utf-8",
                              errors="replace", timeout=300)
    if done.returncode != 0 or "</html>" not in done.stdout:
        raise RuntimeError(f"Chromium did not load {path}:\n{done.stderr}")
    return Page(done.stdout, re.findall(r":CONSOLE.*", done.stderr))
