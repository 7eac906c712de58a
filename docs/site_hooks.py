"""For MkDocs: the README as the home page, and the files that pages link to outside this folder."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
_OUTSIDE = re.compile(r"\[([^\]]*)\]\(\.\./([^)#]*)(#[^)]*)?\)")


def _home() -> str:
    """With its links as they would be from this folder."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\]\((?!https:)", "](../", text).replace("](../docs/", "](")


def _is_copied(name: str) -> bool:
    return (ROOT / name).is_file() and not name.endswith(".md")


def on_files(files: Any, config: Any) -> Any:
    files.append(File.generated(config, "index.md", content=_home()))
    texts = [page.content_string for page in files.documentation_pages()]
    for name in {found[2] for text in texts for found in _OUTSIDE.finditer(text)}:
        if _is_copied(name):
            files.append(
                File.generated(config, f"files/{name}", content=(ROOT / name).read_bytes())
            )
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """A link to a folder of the repository, or to one of its own pages, becomes plain text."""
    return _OUTSIDE.sub(lambda x: f"[{x[1]}](files/{x[2]})" if _is_copied(x[2]) else x[1], markdown)
