#!/usr/bin/env python3
"""Builds the manual into target/book, and checks every link and anchor of the result.

The files of the repository that a page links to are copied in, so that the folder can be published as it is.
It needs mdBook 0.5 on the PATH.
"""

import re
import shutil
import subprocess
import sys
from html import escape
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parent.parent
SITE = ROOT / "target/book"
BOOK = SITE / "docs"


class Page(HTMLParser):
    """The anchors of a built page, and the addresses that it refers to."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str] = set()
        self.links: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if value and name == "id":
                self.anchors.add(value)
            elif value and name in ("href", "src") and tag != "base":
                self.links.append(value)


def build() -> None:
    """Runs mdBook. A warning fails too, since it means that text such as `<name>` was taken for HTML."""
    shutil.rmtree(SITE, ignore_errors=True)
    built = subprocess.run(["mdbook", "build", str(ROOT)], stderr=subprocess.PIPE, text=True, check=False)
    if built.returncode != 0 or "WARN" in built.stderr:
        sys.exit(built.stderr)
    (SITE / "index.html").write_text('<!DOCTYPE html><meta http-equiv="refresh" content="0; url=docs/index.html">\n')


def copy_in(name: str) -> None:
    """Copies a file of the repository to the site. mdBook turns a link to `.md` or `.mdsl` into one to `.html`."""
    target = SITE / name
    target.parent.mkdir(parents=True, exist_ok=True)
    if (ROOT / name).is_file():
        shutil.copyfile(ROOT / name, target)
        return
    for source in ((ROOT / name).with_suffix(suffix) for suffix in (".md", ".mdsl")):
        if source.is_file():
            text = escape(source.read_text(encoding="utf-8"))
            head = f'<!DOCTYPE html><meta charset="utf-8"><title>{escape(source.name)}</title>'
            target.write_text(f"{head}<pre>{text}</pre>\n", encoding="utf-8")


def complete(path: Path) -> None:
    """Gives a built page what it links to outside the manual, and its links to the index, which mdBook renames."""
    html = path.read_text(encoding="utf-8").replace('href="README.html', 'href="index.html')
    path.write_text(html, encoding="utf-8")
    for name in re.findall(r'(?:href|src)="\.\./([^"#]+)', html):
        copy_in(name)


def broken_links(pages: dict[Path, Page]) -> list[str]:
    broken = []
    for path, page in pages.items():
        for link in page.links:
            address = urlsplit(link)
            if address.scheme:
                continue
            target = (BOOK / unquote(address.path)).resolve() if address.path else path
            anchor = unquote(address.fragment)
            lacks_anchor = anchor != "" and target in pages and anchor not in pages[target].anchors
            if not target.is_file() or lacks_anchor:
                broken.append(f"{path.name} links to {link}")
    return broken


def main() -> None:
    build()
    paths = sorted(BOOK.resolve().glob("*.html"))
    for path in paths:
        complete(path)
    broken = broken_links({path: Page(path) for path in paths})
    if broken:
        sys.exit("\n".join(broken))
    print(BOOK / "index.html")


if __name__ == "__main__":
    main()
