"""The `cargo` on a guide's PATH. It stands in for a build with what the workspace has built, or calls the real one."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn


@dataclass
class Setup:
    """What the runner tells this program, through the file that GUIDES_SETUP names."""

    cargo: str
    is_real: bool
    # The runner's own variables, with which cargo can reach its registry.
    outer_variables: dict[str, str]
    # By the path of a main file in the checkout: the program built from it, and its test harness.
    programs: dict[str, str]
    harnesses: dict[str, str]
    # The path in the checkout of each of the reader's files that has a twin.
    twins: dict[str, str]


def execute(program: str | Path, arguments: list[str]) -> NoReturn:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [str(program), *arguments])


def call(command: list[str], variables: dict[str, str] | None = None) -> None:
    if status := subprocess.run(command, env=variables, check=False).returncode:
        sys.exit(status)


def packages(cargo: str, folder: Path) -> list[Any]:
    command = [cargo, "metadata", "--no-deps", "--offline", "--format-version", "1"]
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit(result.returncode)
    return list(json.loads(result.stdout)["packages"])


def real(setup: Setup, verb: str, arguments: list[str]) -> NoReturn:
    if verb in ("run", "test"):
        # The reader's program must not inherit the way out to the registry.
        call([setup.cargo, "fetch", "--quiet"], setup.outer_variables)
        execute(setup.cargo, [verb, "--offline", *arguments])
    own = {name: value for name, value in os.environ.items() if name.startswith("CARGO_")}
    outer = {name: value for name, value in setup.outer_variables.items() if name != "CARGO_TARGET_DIR"}
    call([setup.cargo, verb, *quietly(arguments)], outer | own)
    sys.exit(0)


def quietly(arguments: list[str]) -> list[str]:
    return arguments if {"-q", "--quiet"} & set(arguments) else ["--quiet", *arguments]


def built(setup: Setup, files: dict[str, str], target: Any) -> str:
    source = os.path.realpath(target["src_path"])
    twin = setup.twins.get(source, source)
    if twin == source and twin not in files:
        sys.exit(f"guides: {source} has no twin that the workspace builds")
    if twin not in files:
        sys.exit(f"guides: the workspace has not built {twin} for this command")
    return files[twin]


def place(program: str, destination: Path) -> Path:
    """Puts the program where cargo would. A symbolic link would not do, since a program can ask for its own path."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)
    try:
        os.link(program, destination)
    except OSError:
        shutil.copy(program, destination)
    return destination


def stand_in(setup: Setup, verb: str, arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(f"the stand-in for cargo {verb}", allow_abbrev=False)
    for flag in ("--release", "--locked", "--force"):
        parser.add_argument(flag, action="store_true")
    for option in ("--bin", "--test", "--features", "--root", "--path", "--manifest-path"):
        parser.add_argument(option)
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("rest", nargs=argparse.REMAINDER if verb == "run" else "*")
    options = parser.parse_args(arguments[:split])
    rest = options.rest + arguments[split + 1 :]

    folder = Path(options.path or Path(options.manifest_path or "Cargo.toml").parent).resolve()
    by_folder = {Path(each["manifest_path"]).parent: each for each in packages(setup.cargo, folder)}
    home = next((each for each in (folder, *folder.parents) if each in by_folder), None)
    if home is None:
        sys.exit(f"guides: there is no package in {folder}")
    package = by_folder[home]
    targets = [each for each in package["targets"] if (options.bin or options.test) in (None, each["name"])]
    if not targets:
        sys.exit(f"guides: {package['name']} has no such target")
    if package["name"] != "toolnexus":
        Path(os.environ["GUIDES_SETUP"]).with_name("package").write_text(package["name"])

    if verb == "test":
        for target in targets:
            call([built(setup, setup.harnesses, target), *(["--quiet"] if options.quiet else []), *rest])
        return

    if verb == "install":
        destination = Path(options.root or os.environ["CARGO_INSTALL_ROOT"]) / "bin"
    else:
        destination = home / "target" / ("release" if options.release else "debug")
    binaries = [each for each in targets if each["kind"] == ["bin"]]
    programs = [place(built(setup, setup.programs, each), destination / each["name"]) for each in binaries]
    if verb == "run":
        if len(programs) != 1:
            sys.exit("guides: `cargo run` needs exactly one binary; name it with `--bin`")
        execute(programs[0], rest)


def main() -> None:
    setup = Setup(**json.loads(Path(os.environ["GUIDES_SETUP"]).read_text()))
    verb, *arguments = sys.argv[1:]
    if setup.is_real:
        real(setup, verb, arguments)
    elif verb in ("new", "init", "add"):
        execute(setup.cargo, [verb, "--offline", *quietly(arguments)])
    elif verb in ("run", "build", "test", "install"):
        stand_in(setup, verb, arguments)
    else:
        sys.exit(f"guides: nothing stands in for `cargo {verb}`")


if __name__ == "__main__":
    main()
