"""Builds the manual as a site, from the repository's root: sphinx-build -W -c docs . out/site"""

import re
import shutil
from pathlib import Path

project, root_doc = "well-spark", "README"
extensions = ["myst_parser"]
include_patterns = ["*.md", "docs/**.md"]
exclude_patterns = [".*", "out", "tests", "mlruns"]
myst_heading_anchors = 3
html_theme, html_title, html_show_copyright = "furo", project, False

_SECTIONS = {"Guide": "docs/guide/", "Reference": "docs/reference/", "Methods": "docs/methods/", "Releases": "CHANGE"}


def add_contents(app, name, source):
    """The sidebar follows the README's list of pages, so the files need no markup of Sphinx's own."""
    if name == root_doc:
        pages = re.findall(r"\]\(([\w/-]+)\.md\)", source[0].partition("## Documentation")[2])
        for caption, prefix in _SECTIONS.items():
            listed = "\n".join(page for page in pages if page.startswith(prefix))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{listed}\n```\n"


def add_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
