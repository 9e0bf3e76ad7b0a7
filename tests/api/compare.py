"""Prints each line of a released listing that today's listing has lost, and fails if there is one."""

import re
import sys
from pathlib import Path

# For each path, command or config object, the lines about it.
Listing = dict[str, list[str]]


def read(text: str) -> Listing:
    """Groups the lines of a listing by the name before their colon.

    >>> read("Caller: pub struct Caller\\nCaller: impl Send for Caller")
    {'Caller': ['pub struct Caller', 'impl Send for Caller']}
    """
    listing: Listing = {}
    for line in text.splitlines():
        name, _, signature = line.partition(": ")
        listing.setdefault(name, []).append(signature)
    return listing


def members(body: str) -> set[str]:
    """The variants or the public fields between the braces of a declaration.

    >>> sorted(members("A { x: u8, y: u8 }, B(Map<K, V>), /* private fields */"))
    ['A { x: u8, y: u8 }', 'B(Map<K, V>)']
    """
    found = [""]
    depth = 0
    for character in body.replace("/* private fields */", ""):
        if character in "({<":
            depth += 1
        elif character in ")}>":
            depth -= 1
        if character == "," and depth == 0:
            found.append("")
        else:
            found[-1] += character
    return {member.strip() for member in found if member.strip()}


def required_part(declaration: str) -> str:
    """A trait's declaration without its provided methods, which have lines of their own."""
    return re.split(r" // Provided methods? | }$", declaration)[0]


def keeps(released: str, current: str) -> bool:
    """Whether `current` is the signature `released`, or has grown from it and breaks no program.

    >>> keeps("#[non_exhaustive]pub enum E { A, }", "#[non_exhaustive]pub enum E { A, B, }")
    True
    >>> keeps("#[non_exhaustive]pub enum E { A, B, }", "#[non_exhaustive]pub enum E { A, }")
    False
    >>> keeps("#[non_exhaustive] A { x: u8, }", "#[non_exhaustive] A { x: u8, y: u8, }")
    True
    >>> keeps("#[non_exhaustive]pub enum E { A { x: u8, }, }", "#[non_exhaustive]pub enum E { A { x: u8, y: u8, }, }")
    False
    >>> keeps("pub struct S(/* private fields */);", "pub struct S { /* private fields */ }")
    True
    >>> keeps("pub enum E { A, }", "pub enum E { A, B, }")
    False
    >>> keeps("pub trait T { fn a(); }", "pub trait T { fn a(); // Provided method fn b() { ... } }")
    True
    >>> keeps("pub trait T { fn a(); }", "pub trait T { fn a(); fn b(); }")
    False
    >>> keeps("pub fn a(x: u8)", "pub fn a(x: u16)")
    False
    """
    if released.startswith("pub trait "):
        return required_part(released) == required_part(current)
    if released.startswith("#[non_exhaustive]") and released.endswith("}"):
        released_head, _, released_body = released.removesuffix("}").partition("{")
        current_head, _, current_body = current.removesuffix("}").partition("{")
        return released_head == current_head and all(
            any(keeps(member, grown) for grown in members(current_body)) for member in members(released_body)
        )
    # No program can tell how a struct with only private fields is declared.
    return current in (released, released.replace("(/* private fields */);", " { /* private fields */ }"))


def lost(released: Listing, current: Listing) -> list[str]:
    """The lines of `released` that `current` does not keep. Lists of flags and of keys may grow.

    >>> lost({"config": ["a b"], "Gone": ["pub struct Gone"]}, {"config": ["a b c"]})
    ['Gone: pub struct Gone']
    >>> lost({"toolnexus call": ["--args --json"]}, {"toolnexus call": ["--args"]})
    ['toolnexus call: --args --json']
    """
    missing = []
    for name, signatures in released.items():
        candidates = current.get(name, [])
        is_word_list = re.match(r"(toolnexus|config)($|[ .])", name)
        for signature in signatures:
            if is_word_list:
                is_kept = any(set(signature.split()) <= set(words.split()) for words in candidates)
            else:
                is_kept = any(keeps(signature, candidate) for candidate in candidates)
            if not is_kept:
                missing.append(f"{name}: {signature}")
    return missing


def main(released: str, current: str) -> None:
    missing = lost(read(Path(released).read_text()), read(Path(current).read_text()))
    if missing:
        sys.exit("\n".join([f"The API has lost these lines of {released}:", *missing]))


if __name__ == "__main__":
    main(*sys.argv[1:])
