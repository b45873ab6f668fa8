"""Brings the README, the changelog and the files that pages link to into the site.

Links are written to work in the repository, where those files lie outside docs/.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).resolve().parents[1]
_DOCS = _ROOT / "docs"
_PAGES = {"index.md": _ROOT / "README.md", "CHANGELOG.md": _ROOT / "CHANGELOG.md"}
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")


def _address(path: Path) -> str:
    """Of a file of the repository, within the site."""
    named = {source: address for address, source in _PAGES.items()}
    return named.get(path) or str(path.relative_to(_DOCS if path.is_relative_to(_DOCS) else _ROOT))


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [*_PAGES.values(), *_DOCS.rglob("*.md")]
    linked = {(p.parent / one).resolve() for p in pages for one in _LINK.findall(p.read_text())}
    for path in sorted(linked | {*pages}):
        if path.is_file() and not path.is_relative_to(_DOCS):
            files.append(File.generated(config, _address(path), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    own = page.file.src_uri
    folder = _PAGES.get(own, _DOCS / own).parent

    def moved(link: re.Match[str]) -> str:
        return os.path.relpath(_address((folder / link[0]).resolve()), Path(own).parent)

    return _LINK.sub(moved, markdown)
