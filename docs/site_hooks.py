"""MkDocs hooks that bring the repository's top files into the site, since pages link to them."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
NAME_IN_SITE = {
    "README.md": "overview.md",
    "CHANGELOG.md": "changelog.md",
    "LICENSE": "LICENSE.txt",
    "CITATION.cff": "CITATION.cff",
}


def on_files(files, config):
    for name, name_in_site in NAME_IN_SITE.items():
        content = (ROOT / name).read_text("utf-8")
        files.append(File.generated(config, name_in_site, content=content))
    return files


def on_page_markdown(markdown, **_):
    for name, name_in_site in NAME_IN_SITE.items():
        markdown = markdown.replace(f"](../{name}", f"]({name_in_site}")
        markdown = markdown.replace(f"]({name}", f"]({name_in_site}")
    return markdown.replace("](docs/", "](")
