"""Checks that the runner passes a guide that is right, and fails each kind of guide that is wrong."""

import tempfile
import unittest
from pathlib import Path

from cargo import Setup
from follow import follow
from guide import Failure, parse

TWIN = "tests/.ruff.toml"


def console(*lines: str, marker: str = "") -> str:
    return block("console", "\n".join(lines), marker)


def block(language: str, text: str, marker: str = "") -> str:
    return (f"<!-- {marker} -->\n" if marker else "") + f"```{language}\n{text}\n```\n"


def run(guide: str, timeout: float = 30) -> None:
    follow(parse(guide), Setup("cargo", False, {}, {}, {}, {}), timeout)


class Runner(unittest.TestCase):
    def assert_fails(self, guide: str, message: str, timeout: float = 30) -> None:
        with self.assertRaisesRegex(Failure, message):
            run(guide, timeout)

    def test_variables_and_the_folder_last_from_block_to_block(self) -> None:
        run(
            console("$ mkdir a && cd a", """$ id=$(echo '{"id":""", """  7}' | jq .id)""")
            + block("text", "one", "file: f")
            + block("text", "two", "file: f")
            + console("$ until true; do", "  sleep 1", "done", "$ echo \\", "  $id; cat ../a/f", "7", "one", "", "two")
        )

    def test_an_ellipsis_matches_any_text_or_any_lines(self) -> None:
        run(console("$ seq 11 15", "…", "11", "…", "1…", "15", "…"))

    def test_wrong_missing_and_extra_output_fail(self) -> None:
        for shown in ("b", "", "a\na", "…b", "a…a"):
            self.assert_fails(console("$ echo a", shown), "the output differs")

    def test_the_exit_status_must_agree_with_the_marker(self) -> None:
        run(console("$ false", marker="fails"))
        self.assert_fails(console("$ false"), "exited with 1")
        self.assert_fails(console("$ true", marker="fails"), "every command succeeded")
        self.assert_fails("<!-- run: false -->\n" + console("$ true"), "exited with 1")

    def test_an_unknown_or_stray_marker_fails(self) -> None:
        self.assert_fails(console("$ true", marker="sever"), "unknown marker")
        self.assert_fails("<!-- fails -->\nText.\n" + console("$ true"), "no fenced block follows")

    def test_commands_that_would_not_be_run_fail(self) -> None:
        self.assert_fails(console("$ true", marker="skip: it needs root"), "runs no command")
        self.assert_fails(console("$ true") + block("sh", "true"), "would not be run")

    def test_a_file_must_be_the_whole_of_its_twin(self) -> None:
        text = (Path(__file__).parents[3] / TWIN).read_text().strip()
        run(block("toml", text, f"file: a = {TWIN}") + console("$ true"))
        for wrong in ("other", text + "\nmore"):
            self.assert_fails(block("toml", wrong, f"file: a = {TWIN}") + console("$ true"), "differs from")
        self.assert_fails(block("sh", "#!/usr/bin/env bash", "file: a = .ci/run") + console("$ true"), "goes on")

    def test_a_hang_fails_and_its_process_is_ended(self) -> None:
        with tempfile.NamedTemporaryFile("r") as note:
            self.assert_fails(console(f"$ sleep 600 & echo $! >{note.name}; wait"), "did not end", timeout=2)
            stat = Path(f"/proc/{int(note.read())}/stat")
            self.assertTrue(not stat.exists() or ") Z " in stat.read_text())

    def test_a_server_runs_until_it_is_stopped(self) -> None:
        for marker in ("stop", "kill"):
            run(
                console("$ python3 -um http.server -b 127.0.0.1 8080", "Serving … port 8080 …", marker="server")
                + console("$ curl -o /dev/null http://127.0.0.1:8080")
                + f"<!-- {marker} -->\n"
                + console("$ curl -s http://127.0.0.1:8080", marker="fails")
            )

    def test_a_server_that_exits_or_prints_something_else_fails(self) -> None:
        self.assert_fails(console("$ echo no", "ready", marker="server"), "has exited")
        self.assert_fails(console("$ echo no; sleep 600", "ready", marker="server"), "did not print", timeout=1)


if __name__ == "__main__":
    unittest.main()
