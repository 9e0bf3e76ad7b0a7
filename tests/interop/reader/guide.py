"""Reads a guide into steps, and compares output with what it shows. `../guides` states the convention."""

import re
import subprocess
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from signal import SIGINT, SIGKILL, Signals

FENCE = re.compile(r"( *)(`{3,})\s*([\w-]*)")
FILE_MARKER = re.compile(r"file: (?P<path>\S+)(?: = (?P<twin>\S+))?(?: (?P<mode>replace|append))?")
# Cargo aligns the verb of a line of progress to the right of twelve columns.
CARGO_PROGRESS = re.compile(
    r"(?=.{11}\S )\s+(Adding|Blocking|Compiling|Creating|Doc-tests|Finished|Installed|Installing|Locking|Running) "
)


class Failure(Exception):
    """A guide is wrong at a line, or as a whole if the line is 0."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Command:
    line: int
    text: str
    shown: str


@dataclass
class Console:
    line: int
    commands: list[Command]
    fails: bool
    is_server: bool


@dataclass
class File:
    line: int
    path: str
    text: str
    twin: str | None
    mode: str | None


@dataclass
class Unseen:
    line: int
    text: str


@dataclass
class Stop:
    line: int
    signal: Signals


Step = Console | File | Unseen | Stop
Lines = Iterator[tuple[int, str]]


def parse(text: str) -> list[Step]:
    steps: list[Step] = []
    lines = enumerate(text.splitlines(), 1)
    marker, marker_line = "", 0
    for number, line in lines:
        if fence := FENCE.match(line):
            body = read_block(number, lines, indent=fence[1], fence=fence[2])
            if step := block_step(number, marker, fence[3], body):
                steps.append(step)
            marker = ""
        elif marker and line.strip():
            break
        elif line.lstrip().startswith("<!--"):
            comment = read_comment(number, line, lines)
            if comment in ("stop", "kill"):
                steps.append(Stop(number, SIGINT if comment == "stop" else SIGKILL))
            elif re.match(r"run:\s+\S", comment):
                steps.append(Unseen(number, comment.removeprefix("run:").strip()))
            elif comment in ("fails", "server") or re.match(r"skip: \S", comment) or FILE_MARKER.fullmatch(comment):
                marker, marker_line = comment, number
            else:
                raise Failure(number, f"unknown marker `{comment}`")
    if marker:
        raise Failure(marker_line, f"no fenced block follows the marker `{marker}`")
    if not any(isinstance(step, Console) for step in steps):
        raise Failure(0, "the guide runs no command")
    return steps


def read_comment(start: int, text: str, lines: Lines) -> str:
    while "-->" not in text:
        following = next(lines, None)
        if following is None:
            raise Failure(start, "the comment is not closed")
        text += "\n" + following[1]
    return text.strip().removeprefix("<!--").removesuffix("-->").strip()


def read_block(start: int, lines: Lines, indent: str, fence: str) -> list[str]:
    body: list[str] = []
    for _, line in lines:
        if line.strip() == fence:
            return body
        body.append(line.removeprefix(indent))
    raise Failure(start, "the block is not closed")


def block_step(line: int, marker: str, language: str, body: list[str]) -> Step | None:
    if marker.startswith("skip:"):
        return None
    if file := FILE_MARKER.fullmatch(marker):
        return File(line, file["path"], "\n".join(body) + "\n", file["twin"], file["mode"])
    if language == "console":
        commands = read_commands(line, body)
        if marker == "server" and not commands[-1].shown.strip("… \n"):
            raise Failure(line, "a server must show the output to wait for")
        return Console(line, commands, fails=marker == "fails", is_server=marker == "server")
    if marker:
        raise Failure(line, f"the marker `{marker}` needs a console block")
    if language in ("sh", "bash", "shell"):
        raise Failure(line, f"a {language} block would not be run: make it a console block, or mark it `skip`")
    return None


def read_commands(start: int, body: list[str]) -> list[Command]:
    if not body or not body[0].startswith("$ "):
        raise Failure(start, "a console block must start with `$ `")
    commands: list[Command] = []
    lines = enumerate(body, start + 1)
    for number, line in lines:
        if not line.startswith("$ "):
            commands[-1].shown += line + "\n"
            continue
        text = line.removeprefix("$ ")
        while complaint := why_unfinished(text):
            following = next(lines, None)
            if following is None:
                raise Failure(number, f"the command is not finished: {complaint}")
            text += "\n" + following[1]
        commands.append(Command(number, text, ""))
    return commands


def why_unfinished(command: str) -> str:
    if command.endswith("\\"):
        return "it ends in a backslash"
    return subprocess.run(["bash", "-n"], input=command, text=True, capture_output=True, check=False).stderr.strip()


def tidy(output: str) -> str:
    """Drops what is not compared. Every line of the result ends in a newline."""
    lines = [line.rstrip() for line in output.split("\n") if not CARGO_PROGRESS.match(line)]
    text = "\n".join(lines).strip("\n")
    return text + "\n" if text else ""


def matches(shown: str, printed: str) -> bool:
    pieces = re.split(r"(?m)^ *…\n|…", tidy(shown))
    text = tidy(printed)
    if len(pieces) == 1:
        return text == pieces[0]
    if not text.startswith(pieces[0]):
        return False
    position = len(pieces[0])
    for piece in pieces[1:-1]:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text[position:].endswith(pieces[-1])


def mismatch(problem: str, command: str, shown: str, printed: str) -> str:
    sections = {"command": command, "the guide shows": tidy(shown), "it printed": tidy(printed)}
    details = (
        f"  {title}:\n{textwrap.indent(text.rstrip() or '(nothing)', '    ')}" for title, text in sections.items()
    )
    return "\n".join([problem, *details])


def compare_with_twin(blocks: list[File], name: str, source: str) -> None:
    """Fails unless the blocks, in order, are the whole of `source` after its header."""
    lines = list(enumerate(source.splitlines(), 1))
    while lines and lines[0][1].startswith("//!"):
        lines.pop(0)
    for block in blocks:
        while lines and not lines[0][1]:
            lines.pop(0)
        leading_blanks = len(block.text) - len(block.text.lstrip("\n"))
        for number, line in enumerate(block.text.strip("\n").split("\n"), block.line + 1 + leading_blanks):
            if not lines:
                raise Failure(number, f"the block differs from {name}, which has ended before this line")
            twin_number, twin_line = lines.pop(0)
            if line != twin_line:
                raise Failure(
                    number, f"the block differs from {name}:{twin_number}\n  guide: {line}\n  twin:  {twin_line}"
                )
    if rest := [number for number, line in lines if line]:
        raise Failure(blocks[-1].line, f"the blocks differ from {name}, which goes on at line {rest[0]}")
