//! A program with its own flags, and state, routes and middleware in `serve!()`.

use super::with_own_flags;
use crate::support::{Ended, assert_has, http, listening, program, run, write};

async fn run_own(arguments: &[&str]) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    run(&mut with_own_flags(folder.path(), arguments), "").await
}

#[tokio::test]
async fn a_flag_of_the_program_stands_before_or_after_our_command() {
    let before = run_own(&["--name", "Ann", "--caller", "bob", "call", "own_name"]).await;
    let after = run_own(&["call", "own_name", "--caller", "bob", "--name", "Ann"]).await;

    assert_eq!(before.stdout, "Ann\n", "{}", before.stderr);
    assert_eq!(after.stdout, "Ann\n", "{}", after.stderr);
}

#[tokio::test]
async fn a_command_of_the_program_stands_beside_ours() {
    assert_eq!(run_own(&["migrate"]).await.stdout, "migrated\n");
}

#[tokio::test]
async fn the_help_has_the_programs_own_text_and_both_sets_of_flags() {
    let help = run_own(&["--help"]).await.stdout;

    assert!(help.starts_with("Greets people"), "{help}");
    assert_has(help, &["--greeting", "migrate", "--stdio", "install"]);
}

#[tokio::test]
async fn flags_of_ours_that_conflict_are_a_usage_error_there_too() {
    let ended = run_own(&["--stdio", "--addr", "127.0.0.1:0"]).await;

    assert_eq!(ended.status, 2);
    assert_has(ended.stderr, &["`--stdio` cannot be used with `--addr`"]);
}

#[tokio::test]
async fn routes_and_middleware_are_served_with_what_setup_has_made_from_the_flags() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "greeting.txt", "good day");
    let mut command = with_own_flags(folder.path(), &["--greeting", "greeting.txt"]);
    let (_server, url, _) = listening(&mut command).await;

    for (path, body) in [
        ("/ping", "pong"),
        ("/greeting", "good day"),
        ("/healthz", "ok\n"),
    ] {
        let response = http().get(format!("{url}{path}")).send().await.unwrap();

        assert_eq!(response.headers()["x-wrapped"], "yes", "{path}");
        assert_eq!(response.text().await.unwrap(), body);
    }
}

#[tokio::test]
async fn a_setup_that_fails_ends_the_program_with_its_causes() {
    let ended = run_own(&["--greeting", "missing.txt"]).await;

    assert_eq!(ended.status, 1);
    assert_has(ended.stderr, &["error: no greeting: ", "os error 2"]);
}

#[tokio::test]
async fn commands_that_need_no_tools_do_not_run_setup() {
    for command in ["schema", "completions zsh", "install codex --print"] {
        let mut arguments = vec!["--greeting", "missing.txt"];
        arguments.extend(command.split(' '));

        let ended = run_own(&arguments).await;

        assert_eq!(ended.status, 0, "{command}: {}", ended.stderr);
    }
}

#[tokio::test]
async fn each_shell_gets_completions_for_the_flags_of_both() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = run_own(&["completions", shell]).await.stdout;

        assert_has(script, &["fixture", "greeting", "allow-host", "install"]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn bash_completes_a_command_with_the_script() {
    let folder = tempfile::tempdir().unwrap();
    let script = run(&mut program(folder.path(), &["completions", "bash"]), "").await;
    let complete = "COMP_WORDS=(fixture install cu); COMP_CWORD=2; \
        _fixture fixture cu install; echo ${COMPREPLY[@]}";
    let file = write(
        folder.path(),
        "try",
        format!("{}\n{complete}", script.stdout),
    );

    let output = tokio::process::Command::new("bash")
        .arg(file)
        .output()
        .await;

    assert_eq!(output.unwrap().stdout, b"cursor\n");
}

#[tokio::test]
async fn a_shell_that_is_not_known_is_refused_with_those_that_are() {
    let folder = tempfile::tempdir().unwrap();

    let ended = run(&mut program(folder.path(), &["completions", "csh"]), "").await;

    assert_eq!(ended.status, 2);
    assert_has(ended.stderr, &["csh", "bash", "zsh"]);
}
