//! The command `install`, in a home folder that the test makes.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::process::Command;
use toolnexus::{Value, json};

use crate::support::{Ended, FIXTURE, MOCK, assert_has, program, run, write};

const CURSOR_FILE: &str = ".cursor/mcp.json";
const CODEX_FILE: &str = ".codex/config.toml";
const SETTINGS: &str = if cfg!(target_os = "macos") {
    "Library/Application Support"
} else if cfg!(windows) {
    "AppData/Roaming"
} else {
    ".config"
};

/// A folder that is both the home folder and, in `project`, the working directory.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.path("project")).unwrap();
        home
    }

    fn with(file: &str, content: impl AsRef<[u8]>) -> Self {
        let home = Self::new();
        write(home.0.path(), file, content);
        home
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = program(&self.path("project"), arguments);
        for variable in [
            "XDG_CONFIG_HOME",
            "APPDATA",
            "CLAUDE_CONFIG_DIR",
            "CODEX_HOME",
        ] {
            command.env_remove(variable);
        }
        command
            .env("HOME", self.0.path())
            .env("USERPROFILE", self.0.path());
        command
    }

    async fn run(&self, arguments: &[&str]) -> Ended {
        run(&mut self.command(arguments), "").await
    }

    async fn install(&self, host: &str) {
        let ended = self.run(&["install", host]).await;
        assert_eq!(ended.status, 0, "{}", ended.stderr);
    }

    /// The servers in `file`, as this program's own reader of hosts' configs finds them.
    async fn servers_in(&self, file: &str) -> Value {
        let file = self.path(file);
        let arguments = ["check", "--offline", "--json", "--config", text(&file)];
        self.run(&arguments).await.json()["servers"].take()
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[tokio::test]
async fn each_host_gets_an_entry_in_its_own_file_and_form() {
    let claude_desktop = format!("{SETTINGS}/Claude/claude_desktop_config.json");
    let vs_code = format!("{SETTINGS}/Code/User/mcp.json");
    for (host, scope, file, key) in [
        ("claude-desktop", "user", &*claude_desktop, "\"mcpServers\""),
        ("claude-code", "user", ".claude.json", "\"mcpServers\""),
        (
            "claude-code",
            "project",
            "project/.mcp.json",
            "\"mcpServers\"",
        ),
        ("cursor", "user", CURSOR_FILE, "\"mcpServers\""),
        (
            "cursor",
            "project",
            "project/.cursor/mcp.json",
            "\"mcpServers\"",
        ),
        ("vscode", "user", &*vs_code, "\"servers\""),
        (
            "vscode",
            "project",
            "project/.vscode/mcp.json",
            "\"servers\"",
        ),
        ("codex", "user", CODEX_FILE, "[mcp_servers.fixture]"),
        (
            "codex",
            "project",
            "project/.codex/config.toml",
            "[mcp_servers.fixture]",
        ),
    ] {
        let home = Home::new();

        let ended = home.run(&["install", host, "--scope", scope]).await;

        assert_has(ended.stderr, &["wrote `fixture` to"]);
        assert_has(home.read(file), &[key]);
        let servers = home.servers_in(file).await;
        assert_eq!(servers[0]["command"], json!([FIXTURE, "serve", "--stdio"]));
    }
}

#[tokio::test]
async fn a_hosts_own_variable_moves_its_file() {
    for (host, variable, file) in [
        ("codex", "CODEX_HOME", "moved/config.toml"),
        ("claude-code", "CLAUDE_CONFIG_DIR", "moved/.claude.json"),
    ] {
        let home = Home::new();

        run(
            home.command(&["install", host])
                .env(variable, home.path("moved")),
            "",
        )
        .await;

        assert_has(home.read(file), &["--stdio"]);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn xdg_config_home_moves_the_settings_folder() {
    let home = Home::new();
    let mut command = home.command(&["install", "vscode"]);

    run(command.env("XDG_CONFIG_HOME", home.path("moved")), "").await;

    assert_has(home.read("moved/Code/User/mcp.json"), &["--stdio"]);
}

#[tokio::test]
async fn into_names_the_file_to_change() {
    let home = Home::new();

    home.run(&["install", "cursor", "--into", "own.json"]).await;

    assert_has(home.read("project/own.json"), &["--stdio"]);
    assert!(!home.path(CURSOR_FILE).exists());
}

#[tokio::test]
async fn claude_desktop_has_no_file_for_a_project() {
    let arguments = ["install", "claude-desktop", "--scope", "project"];

    assert_eq!(Home::new().run(&arguments).await.status, 1);
}

#[tokio::test]
async fn the_entry_starts_the_program_with_its_flags_from_any_folder() {
    let config = json!({ "mcpServers": { "up": { "command": MOCK } } });
    let home = Home::with("project/servers.json", config.to_string());
    let arguments = [
        "--config",
        "servers.json",
        "install",
        "cursor",
        "--caller",
        "ann",
    ];
    home.run(&arguments).await;

    let file = home.path(CURSOR_FILE);
    let elsewhere = tempfile::tempdir().unwrap();
    let call = |tool| program(elsewhere.path(), &["call", tool, "--config", text(&file)]);

    assert_eq!(run(&mut call("fixture_whoami"), "").await.stdout, "ann\n");
    assert_eq!(run(&mut call("fixture_up_env"), "").await.status, 0);
}

#[tokio::test]
async fn the_entry_has_the_programs_own_flags_and_absolute_paths() {
    let home = Home::new();
    let line =
        "-vv --tags a,b --name=-x install cursor --print --greeting hi.txt --store file:data";
    let mut command = home.command(&line.split(' ').collect::<Vec<_>>());

    let ended = run(command.env("FIXTURE_OWN_FLAGS", "1"), "").await;

    let project = home.path("project").canonicalize().unwrap();
    let expected = json!([
        "--name=-x",
        "--greeting",
        project.join("hi.txt"),
        "-v",
        "-v",
        "--tags",
        "a,b",
        // This is the flag's default.
        "--folder",
        project.join("notes"),
        "serve",
        "--store",
        format!("file:{}", project.join("data").display()),
        "--stdio",
    ]);
    assert_eq!(ended.json()["mcpServers"]["fixture"]["args"], expected);
}

#[tokio::test]
async fn print_shows_the_entry_and_writes_nothing() {
    let home = Home::new();

    let ended = home
        .run(&["install", "vscode", "--print", "--entry", "my \"tools\""])
        .await;

    let entry = json!({ "type": "stdio", "command": FIXTURE, "args": ["serve", "--stdio"] });
    assert_eq!(
        ended.json(),
        json!({ "servers": { "my \"tools\"": entry } })
    );
    assert_eq!(fs::read_dir(home.0.path()).unwrap().count(), 1);
}

const COMMENTED_JSON: &str = r#"// Mine.
{
    "theme": "dark", /* at night */
    "mcpServers": {
        // Keep this one.
        "other": { "command": "other", "args": [1.10] }, // Really.
    },
}
"#;

const COMMENTED_TOML: &str = r#"# Mine.
model = "o3" # for now

[mcp_servers.other]
# Keep this one.
command = 'other'

[profiles.fast]
model = "mini"
"#;

#[tokio::test]
async fn every_line_of_the_file_is_kept_and_a_second_install_changes_nothing() {
    for (host, file, before) in [
        ("cursor", CURSOR_FILE, COMMENTED_JSON),
        ("codex", CODEX_FILE, COMMENTED_TOML),
    ] {
        let home = Home::with(file, before);

        home.install(host).await;
        let after = home.read(file);
        let again = home.run(&["install", host]).await;

        let mut lines = after.lines();
        assert!(
            before.lines().all(|line| lines.any(|it| it == line)),
            "{after}"
        );
        assert_eq!(home.servers_in(file).await[1]["name"], "fixture");
        assert_has(again.stderr, &["has `fixture` already"]);
        assert_eq!(home.read(file), after);
    }
}

#[tokio::test]
async fn an_earlier_entry_of_this_program_keeps_what_the_user_has_added() {
    let json =
        r#"{ "mcpServers": { "fixture": { "command": "/old/fixture", "env": { "A": "1" } } } }"#;
    let toml = "[mcp_servers]\nfixture = { command = '/old/fixture', env = { A = '1' } } # Mine.\n";
    for (host, file, before, kept) in [
        ("cursor", CURSOR_FILE, json, r#""env": { "A": "1" }"#),
        ("codex", CODEX_FILE, toml, "env = { A = '1' }"),
    ] {
        let home = Home::with(file, before);

        home.install(host).await;

        assert_has(home.read(file), &[kept]);
        assert_eq!(home.servers_in(file).await[0]["command"][0], FIXTURE);
    }
}

#[tokio::test]
async fn a_file_that_cannot_take_the_entry_is_left_alone_with_the_cause() {
    let taken = r#"{ "mcpServers": { "fixture": { "url": "https://a.example" } } }"#;
    for (host, file, before, cause) in [
        (
            "cursor",
            CURSOR_FILE,
            taken.as_bytes(),
            "choose a name with `--entry`",
        ),
        ("cursor", CURSOR_FILE, b"{ \"a\": \n{", "it is not JSON"),
        ("cursor", CURSOR_FILE, b"[]", "it is not an object"),
        (
            "cursor",
            CURSOR_FILE,
            b"{ \"mcpServers\": [] }",
            "`mcpServers` is not an object",
        ),
        (
            "cursor",
            CURSOR_FILE,
            b"{ \"a\": \"caf\xe9\" }",
            "save it as UTF-8",
        ),
        ("codex", CODEX_FILE, b"a = 1\nkey = hunter2", "on line 2"),
        (
            "codex",
            CODEX_FILE,
            b"[mcp_servers.fixture]\ncommand = 'x'",
            "another server",
        ),
    ] {
        let home = Home::with(file, before);

        let ended = home.run(&["install", host]).await;

        assert_eq!(ended.status, 1, "{cause}");
        assert_has(&ended.stderr, &["is not changed", cause]);
        assert!(!ended.stderr.contains("hunter2"));
        assert_eq!(fs::read(home.path(file)).unwrap(), before);
    }
}

#[tokio::test]
async fn a_file_from_windows_gives_the_same_text_with_its_own_line_ends() {
    let clean = Home::with(CURSOR_FILE, COMMENTED_JSON);
    clean.install("cursor").await;
    let marked = format!("\u{feff}{}", COMMENTED_JSON.replace('\n', "\r\n"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();

    for saved in [marked.into_bytes(), utf16] {
        let home = Home::with(CURSOR_FILE, saved);

        home.install("cursor").await;

        assert_eq!(
            home.read(CURSOR_FILE),
            clean.read(CURSOR_FILE).replace('\n', "\r\n")
        );
    }
}

#[tokio::test]
async fn a_hosts_own_config_is_refused_as_this_programs() {
    let home = Home::with(CURSOR_FILE, "{}");

    let ended = home
        .run(&["install", "cursor", "--config", "../.cursor/mcp.json"])
        .await;

    assert_has(ended.stderr, &["would start itself"]);
    assert_eq!(home.read(CURSOR_FILE), "{}");
}

#[tokio::test]
async fn a_config_that_does_not_exist_is_refused() {
    let ended = Home::new()
        .run(&["install", "cursor", "--config", "typo.json"])
        .await;

    assert_eq!(ended.status, 1);
    assert_has(ended.stderr, &["there is no config typo.json"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_symlink_to_a_file_that_is_still_to_be_made_stays_one() {
    let home = Home::new();
    std::os::unix::fs::symlink("project/claude.json", home.path(".claude.json")).unwrap();

    home.install("claude-code").await;

    assert_has(home.read("project/claude.json"), &["--stdio"]);
}

#[tokio::test]
async fn settings_that_the_entry_lacks_are_pointed_out() {
    let home = Home::with("project/mcp.json", "{}");
    let mut command = home.command(&["install", "cursor"]);

    let ended = run(
        command.env("TOOLNEXUS_STORE", "postgres://a:hunter2@db"),
        "",
    )
    .await;

    assert_has(ended.stderr, &["TOOLNEXUS_STORE", "--config mcp.json"]);
    assert!(!home.read(CURSOR_FILE).contains("hunter2"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_private_file_behind_a_symlink_stays_both() {
    use std::os::unix::fs::{PermissionsExt as _, symlink};

    let home = Home::with("dotfiles/claude.json", "{}");
    let real = home.path("dotfiles/claude.json");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&real, home.path(".claude.json")).unwrap();

    home.install("claude-code").await;

    assert_has(home.read("dotfiles/claude.json"), &["--stdio"]);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(home.path(".claude.json").is_symlink());
}

#[cfg(unix)]
#[tokio::test]
async fn programs_that_are_installed_at_once_all_get_their_entries() {
    let home = Home::new();
    let install = async |name| home.run(&["install", "cursor", "--entry", name]).await;

    futures_util::future::join_all(["a", "b", "c", "d", "e", "f"].map(install)).await;

    let config: Value = serde_json::from_str(&home.read(CURSOR_FILE)).unwrap();
    assert_eq!(config["mcpServers"].as_object().unwrap().len(), 6);
}

#[tokio::test]
async fn the_entry_has_each_flag_of_every_command_with_its_path_made_absolute() {
    let home = Home::with("project/servers.json", "{}");
    let project = home.path("project").canonicalize().unwrap();

    for (flag, value, is_path) in [
        ("--config", "servers.json", true),
        ("--skills", "skills", true),
        ("--lock", "tools.lock", true),
        ("--store", "memory", false),
        ("--caller", "ann", false),
        ("--base-url", "http://127.0.0.1:9/v1", false),
        ("--style", "responses", false),
        ("--model", "m", false),
        ("--log-format", "json", false),
    ] {
        let ended = home
            .run(&["install", "cursor", "--print", flag, value])
            .await;

        let path = project.join(value);
        let written = if is_path { text(&path) } else { value };
        let expected = json!(["serve", flag, written, "--stdio"]);
        assert_eq!(ended.json()["mcpServers"]["fixture"]["args"], expected);
    }
}

#[tokio::test]
async fn installing_again_replaces_the_arguments() {
    for (host, file) in [("cursor", CURSOR_FILE), ("codex", CODEX_FILE)] {
        let home = Home::new();
        home.run(&["install", host, "--caller", "ann"]).await;

        home.run(&["install", host, "--model", "m"]).await;

        let expected = json!([FIXTURE, "serve", "--model", "m", "--stdio"]);
        assert_eq!(home.servers_in(file).await[0]["command"], expected);
    }
}
