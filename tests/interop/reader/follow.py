"""Follows guides, and reports the first fault in each. `../guides` starts it and states the convention."""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from cargo import Setup, packages
from guide import Command, Console, Failure, File, Step, Stop, Unseen, compare_with_twin, matches, mismatch, parse
from shell import Server, Shell, ShellError, read, wait_until

ROOT = Path(os.environ["GUIDES_ROOT"]).resolve()
TARGET = Path(os.environ["GUIDES_TARGET"]).resolve()
PORTS = range(8080, 8090)
EXAMPLES_PACKAGE = "toolnexus-examples"


def bound_socket() -> socket.socket:
    """Takes a free port of loopback. Nothing listens there, so a connection is refused."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder


class Reader:
    """Follows one guide."""

    def __init__(self, scratch: Path, setup: Setup, closed_port: int, timeout: float, is_verbose: bool) -> None:
        self.scratch = scratch
        self.setup = replace(setup, twins={})
        self.is_verbose = is_verbose
        self.files: dict[Path, list[File]] = {}
        self.servers: list[Server] = []
        with ExitStack() as holders:
            self.ports = {str(port): str(holders.enter_context(bound_socket()).getsockname()[1]) for port in PORTS}

        for folder in ("work", "logs", "bin", "home"):
            (scratch / folder).mkdir()
        stand_in = shlex.join([sys.executable, "-B", str(Path(__file__).with_name("cargo.py").resolve())])
        (scratch / "bin/cargo").write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
        (scratch / "bin/cargo").chmod(0o755)
        # Curl shows no progress when it writes to a reader's terminal.
        (scratch / "home/.curlrc").write_text("no-progress-meter\n")
        self.save_setup()
        self.shell = Shell(scratch / "work", scratch / "logs", self.variables(closed_port), timeout)

    def variables(self, closed_port: int) -> dict[str, str]:
        home = self.scratch / "home"
        variables = {
            "CARGO_HOME": str(Path.home() / ".cargo"),
            "RUSTUP_HOME": str(Path.home() / ".rustup"),
            "CARGO_PROFILE_DEV_DEBUG": "false",
        }
        passed_on = ("CARGO_HOME", "CARGO_INCREMENTAL", "CARGO_BUILD_JOBS", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN")
        variables |= {name: os.environ[name] for name in passed_on if name in os.environ}
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            variables[name] = variables[name.upper()] = f"http://127.0.0.1:{closed_port}"
        variables["no_proxy"] = variables["NO_PROXY"] = "127.0.0.1,localhost,::1"
        folders = [self.scratch / "bin", home / ".cargo/bin", Path(sys.executable).parent, os.environ["PATH"]]
        return variables | {
            "PATH": os.pathsep.join(map(str, folders)),
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "CHECKOUT": str(ROOT),
            "BUILT": str(TARGET / "debug"),
            "GUIDES_SETUP": str(self.scratch / "setup.json"),
            "CARGO_INSTALL_ROOT": str(home / ".cargo"),
            # The guides share compiled dependencies, and each still has its programs in its own `target`.
            "CARGO_BUILD_BUILD_DIR": str(TARGET / "interop/guides"),
        }

    def save_setup(self) -> None:
        draft = self.scratch / "setup.draft"
        draft.write_text(json.dumps(asdict(self.setup)))
        draft.replace(self.scratch / "setup.json")

    def follow(self, steps: list[Step]) -> None:
        for step in steps:
            match step:
                case File():
                    self.save(step)
                case Console():
                    self.type(step)
                case Stop():
                    self.stop(step)
                case Unseen():
                    self.run(Command(step.line, step.text, "…"), may_fail=False)
        for path in self.files:
            self.check_twin(path)

    def swap_ports(self, text: str) -> str:
        return re.sub(r"\b808\d\b", lambda port: self.ports[port[0]], text)

    def as_the_reader_sees(self, output: str) -> str:
        return output.replace(EXAMPLES_PACKAGE, read(self.scratch / "package") or EXAMPLES_PACKAGE)

    def save(self, block: File) -> None:
        path = (self.shell.folder() / block.path).resolve()
        if not path.is_relative_to(self.scratch):
            raise Failure(block.line, f"{block.path} is outside the guide's folder")
        if block.mode == "replace" and path in self.files:
            self.check_twin(path)
            del self.files[path]
            self.setup.twins.pop(str(path), None)
        is_appended = path in self.files or block.mode == "append"
        self.files.setdefault(path, []).append(block)
        if block.twin:
            twin = ROOT / block.twin
            if not twin.is_file():
                raise Failure(block.line, f"the checkout has no {block.twin}")
            if self.setup.twins.setdefault(str(path), str(twin)) != str(twin):
                raise Failure(block.line, f"{block.path} has another twin already; `replace` starts it anew")
        self.save_setup()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((read(path) + "\n" if is_appended else "") + self.swap_ports(block.text), encoding="utf-8")

    def check_twin(self, path: Path) -> None:
        if twin := self.setup.twins.get(str(path)):
            compare_with_twin(self.files[path], os.path.relpath(twin, ROOT), read(Path(twin)))

    def type(self, block: Console) -> None:
        ordinary = block.commands[:-1] if block.is_server else block.commands
        statuses = [self.run(command, may_fail=block.fails) for command in ordinary]
        if block.fails and not any(statuses):
            raise Failure(block.line, "the block is marked `fails`, but every command succeeded")
        if block.is_server:
            self.start(block.commands[-1])

    def run(self, command: Command, may_fail: bool) -> int:
        text, shown = self.swap_ports(command.text), self.swap_ports(command.shown)
        try:
            status, output = self.shell.run(text)
        except ShellError as error:
            raise Failure(command.line, mismatch(str(error), text, shown, read(self.shell.log))) from None
        output = self.as_the_reader_sees(output)
        self.echo(text, output)
        if status and not may_fail:
            raise Failure(command.line, mismatch(f"the command exited with {status}", text, shown, output))
        if not matches(shown, output):
            raise Failure(command.line, mismatch("the output differs", text, shown, output))
        return status

    def start(self, command: Command) -> None:
        text, shown = self.swap_ports(command.text), self.swap_ports(command.shown)
        server = self.shell.start(text, self.swap_ports("127.0.0.1:8080"))

        def output() -> str:
            return self.as_the_reader_sees(read(server.log))

        def is_ready() -> bool:
            return matches(shown.rstrip() + "\n…", output())

        wait_until(lambda: is_ready() or not self.shell.processes(server.group), self.shell.timeout)
        self.echo(text, output())
        if not self.shell.processes(server.group):
            raise Failure(command.line, mismatch("the server has exited", text, shown, output()))
        if not is_ready():
            problem = f"the server did not print what is shown within {self.shell.timeout:g} seconds"
            raise Failure(command.line, mismatch(problem, text, shown, output()))
        self.servers.append(server)

    def stop(self, step: Stop) -> None:
        if not self.servers:
            raise Failure(step.line, "no server is running")
        group = self.servers[-1].group
        if not self.shell.processes(group):
            raise Failure(step.line, "the server has exited by itself")
        if not self.shell.end(step.signal, self.shell.timeout, group):
            raise Failure(step.line, f"the server did not end within {self.shell.timeout:g} seconds")
        self.servers.pop()

    def echo(self, command: str, output: str) -> None:
        if self.is_verbose:
            print(f"$ {command}\n{output}".rstrip(), flush=True)


def follow(steps: list[Step], setup: Setup, timeout: float, is_verbose: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch, bound_socket() as closed:
        reader = Reader(Path(scratch).resolve(), setup, closed.getsockname()[1], timeout, is_verbose)
        try:
            reader.follow(steps)
        except Failure as failure:
            tails = ["\n    ".join(read(server.log).splitlines()[-20:]) for server in reader.servers]
            logs = "".join(f"\n  a server's log ends:\n    {tail}" for tail in tails)
            raise Failure(failure.line, f"{failure}{logs}") from None
        finally:
            reader.shell.close()


def build(cargo: str, verb: list[str], targets: list[str]) -> dict[str, str]:
    """Returns the executables that cargo has built, by their main files."""
    flags = ["--quiet", "--locked", "--workspace", "--all-features", "--message-format=json-render-diagnostics"]
    result = subprocess.run([cargo, *verb, *flags, *targets], cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit("the workspace does not build")
    return {
        message["target"]["src_path"]: message["executable"]
        for message in map(json.loads, result.stdout.splitlines())
        if message.get("executable") and message["profile"]["test"] == (verb[0] == "test")
    }


def latest_harness(folder: Path, name: str) -> Path | None:
    """Cargo names a test harness by a hash, as it does a program. Only a harness has the flags of libtest in it."""
    candidates = [path for path in folder.glob(f"{name.replace('-', '_')}-*") if not path.suffix]
    candidates.sort(key=lambda path: path.stat().st_mtime, reverse=True)
    return next((path for path in candidates if b"--test-threads" in path.read_bytes()), None)


def prepare(guides: list[list[Step]], is_real: bool, builds: bool) -> Setup:
    """Finds or builds the workspace's programs, and the examples that the guides name."""
    cargo = shutil.which("cargo") or sys.exit("there is no cargo")
    setup = Setup(cargo, is_real, dict(os.environ) if is_real else {}, {}, {}, {})
    twins: set[str] = set()
    tested: set[str] = set()
    unseen = ""
    for steps in guides:
        own = {str(ROOT / step.twin) for step in steps if isinstance(step, File) and step.twin}
        commands = [command.text for step in steps if isinstance(step, Console) for command in step.commands]
        unseen += "\n".join(step.text for step in steps if isinstance(step, Unseen)) + "\n"
        twins |= own
        if not is_real and any("cargo test" in command for command in commands):
            tested |= own

    to_build: list[str] = []
    to_test: list[str] = []
    for target in (target for package in packages(cargo, ROOT) for target in package["targets"]):
        kind, name, source = target["kind"][0], target["name"], target["src_path"]
        folder = TARGET / "debug" / ("examples" if kind == "example" else "")
        if kind == "bin" or (kind == "example" and (source in twins or f"examples/{name}" in unseen)):
            to_build += [f"--{kind}", name]
            if (folder / name).exists():
                setup.programs[source] = str(folder / name)
        if source in tested:
            to_test += [f"--{kind}", name]
            if not builds and (harness := latest_harness(folder if kind == "example" else folder / "deps", name)):
                setup.harnesses[source] = str(harness)
    if builds:
        setup.programs = build(cargo, ["build"], to_build)
        setup.harnesses = build(cargo, ["test", "--no-run"], to_test) if to_test else {}
    return setup


def main() -> int:
    parser = argparse.ArgumentParser("guides")
    for flag in ("--cargo", "--no-build", "--verbose"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--timeout", type=float, metavar="SECONDS")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_intermixed_args()
    folder = ROOT / "docs/guides"
    paths = [Path(name) if name.endswith(".md") else folder / f"{name}.md" for name in options.names]
    paths = paths or sorted(folder.glob("*.md"))
    if not paths:
        parser.error(f"there is no guide in {folder}")
    failed: list[Path] = []

    def report(path: Path, failure: Failure) -> None:
        failed.append(path)
        print(f"{os.path.relpath(path)}:{failure.line or 1}: {failure}", file=sys.stderr, flush=True)

    guides: dict[Path, list[Step]] = {}
    for path in paths:
        if not path.is_file():
            parser.error(f"there is no guide {path}")
        try:
            guides[path] = parse(read(path))
        except Failure as failure:
            report(path, failure)
    if not guides:
        return 1

    setup = prepare(list(guides.values()), options.cargo, builds=not options.no_build)
    for path, steps in guides.items():
        print(f"\n== follow {path.stem}", flush=True)
        start = time.monotonic()
        try:
            follow(steps, setup, options.timeout or (1800 if options.cargo else 60), options.verbose)
            print(f"ok, in {time.monotonic() - start:.0f} s", flush=True)
        except Failure as failure:
            report(path, failure)
    return 1 if failed else 0


if __name__ == "__main__":
    # An exit unwinds, and so ends what the guide has started.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
