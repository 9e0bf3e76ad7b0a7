"""The one bash in which a guide's commands run. It has a session of its own, by which its processes are found."""

import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


class ShellError(Exception):
    """The shell has exited, or a command has not ended in time."""


@dataclass
class Server:
    group: int
    log: Path


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def read(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""


class Shell:
    def __init__(self, folder: Path, logs: Path, variables: dict[str, str], timeout: float) -> None:
        self.logs = logs
        self.timeout = timeout
        self.count = 0
        self.log = logs / "0.log"
        self.checkout = variables["CHECKOUT"]
        # A job in the background ignores SIGINT, and would pass that on to the servers that a guide stops with it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.bash = subprocess.Popen(
            ["bash", "--noprofile", "--norc"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=folder,
            env=variables,
            start_new_session=True,
        )

    def run(self, command: str) -> tuple[int, str]:
        """Returns the command's exit status and its output."""
        status = self.ask(f"{self.prepare(command)}; echo $?")
        return int(status), read(self.log)

    def start(self, command: str, address: str) -> Server:
        # Job control gives the server a process group, and keeps bash from making it ignore SIGINT.
        default = f"export TOOLNEXUS_ADDR=${{TOOLNEXUS_ADDR:-{address}}}"
        group = self.ask(f"set -m; ({default}; {self.prepare(command)}) >/dev/null & disown; set +m; echo $!")
        return Server(int(group), self.log)

    def folder(self) -> Path:
        return Path(self.ask("pwd -P"))

    def prepare(self, command: str) -> str:
        self.count += 1
        script = self.logs / f"{self.count}.sh"
        script.write_text(command + "\n", encoding="utf-8")
        self.log = script.with_suffix(".log")
        checkout, source, log = (shlex.quote(str(path)) for path in (self.checkout, script, self.log))
        return f"export CHECKOUT={checkout}; source {source} </dev/null >>{log} 2>&1"

    def ask(self, line: str) -> str:
        assert self.bash.stdin and self.bash.stdout
        self.bash.stdin.write(line.encode() + b"\n")
        if not select.select([self.bash.stdout], [], [], self.timeout)[0]:
            raise ShellError(f"the command did not end within {self.timeout:g} seconds")
        answer = self.bash.stdout.readline()
        if not answer:
            raise ShellError("the command ended the shell")
        return answer.decode().rstrip("\n")

    def processes(self, group: int | None = None) -> list[int]:
        """The live processes of this shell's session, or of one group in it."""
        found = []
        for stat in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                state, _, its_group, session = (stat / "stat").read_bytes().rpartition(b")")[2].split()[:4]
                if int(session) == self.bash.pid and state != b"Z" and group in (None, int(its_group)):
                    found.append(int(stat.name))
        return found

    def end(self, how: signal.Signals, seconds: float, group: int | None = None) -> bool:
        """Signals the processes, and returns whether they have ended in time."""
        for process in self.processes(group):
            with suppress(ProcessLookupError):
                os.kill(process, how)
        return wait_until(lambda: not self.processes(group), seconds)

    def close(self) -> None:
        # Bash is reaped last, so that no other session can be given its id meanwhile.
        if not self.end(signal.SIGTERM, 5):
            self.end(signal.SIGKILL, 5)
        with self.bash:
            pass
