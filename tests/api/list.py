"""Prints the public API: rustdoc's items, the command line's flags, and the config's keys."""

import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SIGNATURE = re.compile(r'<(?:pre class="rust item-decl"|h[34] class="code-header")>(.*?)</(?:pre|h[34])>', re.DOTALL)
REEXPORT = re.compile(r'<dt id="reexport\.(\w+)">(.*?)</dt>', re.DOTALL)
# Every type has these, or rustc decides them.
IMPLIED = re.compile(r"\b(Freeze|StructuralPartialEq|Unpin|UnsafeUnpin|RefUnwindSafe|UnwindSafe) for")


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*class=\"tooltip\".*?</a>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div"))).split())


def name_of(docs: Path, page: Path) -> str:
    """The path of the item on `page`, such as `a2a::Card` for `a2a/struct.Card.html`."""
    return "::".join([*page.relative_to(docs).parts[:-1], page.name.split(".")[1]])


def items(docs: Path) -> Iterator[str]:
    """Each declaration, method and trait implementation, after the path of its item."""
    for page in sorted(docs.rglob("*.*.html")):
        own = re.split(r'id="(?:blanket-implementations|implementors|foreign-impls)"', page.read_text())[0]
        own = re.sub(r'id="deref-methods.*?(?=<h2 id=")', "", own, flags=re.DOTALL)
        in_trait_impl = False
        for signature in map(text, SIGNATURE.findall(own)):
            if signature.startswith("impl"):
                in_trait_impl = " for " in signature
                is_listed = in_trait_impl and not IMPLIED.search(signature)
            else:
                # The methods of a trait's implementation are listed with the trait.
                is_listed = not in_trait_impl
            if is_listed:
                yield f"{name_of(docs, page)}: {signature}"


def reexports(docs: Path, listed: list[str]) -> Iterator[str]:
    """The lines of each re-exported item again, under that name, since programs use either path."""
    for index in sorted(docs.rglob("index.html")):
        module = index.parent.relative_to(docs).parts
        for name, statement in REEXPORT.findall(index.read_text()):
            path = "::".join([*module, name])
            link = re.search(r'href="([^":]+\.html)"', statement)
            if not link:
                yield f"{path}: {text(statement)}"
                continue
            target = name_of(docs, (index.parent / link[1]).resolve()) + ": "
            yield from (f"{path}: {line.removeprefix(target)}" for line in listed if line.startswith(target))


def flags(program: str, command: list[str]) -> Iterator[str]:
    """The flags of a command, and then those of its subcommands."""
    said = subprocess.check_output([program, *command, "-h"], text=True)
    found = set(re.findall(r"(?m)^ +(?:-., )?(--[a-z-]+)", said))
    yield f"{' '.join(['toolnexus', *command])}: {' '.join(sorted(found))}"
    for name in re.findall(r"(?m)^  ([a-z]+)  ", said):
        if not command and name != "help":
            yield from flags(program, [name])


def keys(schema: Any, name: str) -> Iterator[str]:
    if isinstance(schema, dict):
        if "properties" in schema:
            yield f"{name}: {' '.join(sorted(schema['properties']))}"
        for key, inner in sorted(schema.items()):
            yield from keys(inner, name if key in ("properties", "$defs", "anyOf", "oneOf") else f"{name}.{key}")
    elif isinstance(schema, list):
        for inner in schema:
            yield from keys(inner, name)


def main(docs: str, program: str) -> None:
    schema = json.loads(subprocess.check_output([program, "schema"]))
    root = Path(docs).resolve()
    listed = list(items(root))
    print(*listed, *reexports(root, listed), *flags(program, []), *keys(schema, "config"), sep="\n")


main(*sys.argv[1:])
