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
# Every type has these, or rustc decides them.
IMPLIED = re.compile(r"\b(Freeze|StructuralPartialEq|Unpin|UnsafeUnpin|RefUnwindSafe|UnwindSafe) for")


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*class=\"tooltip\".*?</a>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div"))).split())


def items(docs: Path) -> Iterator[str]:
    for page in sorted(docs.rglob("*.*.html")):
        name = "::".join([*page.relative_to(docs).parts[:-1], page.name.split(".")[1]])
        own = re.split(r'id="(?:blanket-implementations|implementors|foreign-impls)"', page.read_text())[0]
        in_trait_impl = False
        for signature in map(
            text, SIGNATURE.findall(re.sub(r'id="deref-methods.*?(?=<h2 id=")', "", own, flags=re.DOTALL))
        ):
            is_impl = signature.startswith("impl")
            in_trait_impl = " for " in signature if is_impl else in_trait_impl
            if is_impl == in_trait_impl and not IMPLIED.search(signature):
                yield f"{name}: {signature}"


def flags(program: str, command: list[str]) -> Iterator[str]:
    said = subprocess.check_output([program, *command, "-h"], text=True)
    yield f"{' '.join(['toolnexus', *command])}: {' '.join(sorted(set(re.findall(r'(?m)^ +(?:-., )?(--[a-z-]+)', said))))}"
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
    print(*items(Path(docs)), *flags(program, []), *keys(schema, "config"), sep="\n")


main(*sys.argv[1:])
