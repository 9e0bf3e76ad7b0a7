//! Builds the command that starts a child within bubblewrap.

mod filter;
mod mounts;
mod proxy;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write as _;
use std::os::fd::AsRawFd as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use mounts::Mounts;
use proxy::Proxy;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Command, Confinement};

/// Opens the files `$1` and `$2` as the descriptors 3 and 4, and runs the remaining words.
///
/// The shell stays as the parent of bubblewrap, which dies with its parent. Linux takes that to be
/// a *thread*, and one of this program's may end at any time.
const LAUNCH_SCRIPT: &str = r#"exec 3<"$1" 4<"$2"; shift 2; "$@"; exit"#;

/// Has socat, which is `$1`, pass the port `$2` on to the socket `$3`. Once it listens, the
/// remaining words are run.
const BRIDGE_SCRIPT: &str = r#"
"$1" "TCP4-LISTEN:$2,bind=127.0.0.1,fork,backlog=128" "UNIX-CONNECT:$3" >/dev/null 2>&1 &
bridge=$!
"$1" -u /dev/null "TCP4:127.0.0.1:$2,retry=500,interval=0.01" </dev/null >&2 || exit
shift 3; "$@"; status=$?
kill "$bridge"; wait; exit "$status""#;

/// Where the proxy is in the child's own network, and in the file system that socat sees.
const PROXY_PORT: &str = "3128";
const PROXY_SOCKET: &str = "/dev/proxy";
/// A folder in memory that is the child's alone.
const TEMPORARY_FOLDER: &str = "/dev/shm";

/// What must live as long as the child.
pub(in crate::support::process) struct Resources {
    _files: [File; 2],
    _proxy: Option<Proxy>,
}

/// Says what the sandbox does not do although its settings may suggest it. Each is the rest of a
/// sentence that starts with the server.
pub(crate) fn warnings(confinement: &Confinement) -> Vec<String> {
    Mounts::plan(confinement).map_or(Vec::new(), |mounts| mounts.warnings)
}

/// Returns the command that runs `child` confined. `label` names it in the log.
///
/// The child's environment reaches bubblewrap through a file in memory. On a command line its
/// secrets would be there for all to see, and as the environment of bubblewrap itself, a variable
/// such as `LD_PRELOAD` would act outside the sandbox.
pub(in crate::support::process) fn confine(
    child: Command,
    confinement: &Confinement,
    label: &str,
) -> Result<(Command, Resources), String> {
    let mounts = Mounts::plan(confinement)?;
    let bubblewrap = find("bwrap", "bubblewrap", &mounts)?;
    let has_network = !confinement.allowed_domains.is_empty();
    let socat = has_network
        .then(|| find("socat", "socat, which `allowedDomains` needs,", &mounts))
        .transpose()?;
    let options = options(&child, mounts, has_network)?;
    let files = [in_memory(&filter::compile()?)?, in_memory(&options)?];

    let mut arguments = words(["-c", LAUNCH_SCRIPT, "toolnexus-sandbox"]);
    for file in &files {
        arguments.push(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into());
    }

    // socat needs a Unix socket, which the child must not have. So an outer sandbox holds their
    // common network, and the child gets a second one within it.
    let mut proxy = None;
    if let Some(socat) = socat {
        let socket = &proxy.insert(Proxy::start(confinement, label)?).socket();
        arguments.push(bubblewrap.clone().into());
        arguments.extend(words(["--unshare-net", "--die-with-parent"]));
        arguments.extend(words(["--bind", "/", "/", "--dev", "/dev"]));
        arguments.extend(["--bind".into(), socket.into(), PROXY_SOCKET.into()]);
        arguments.extend(words([
            "--",
            "/bin/sh",
            "-c",
            BRIDGE_SCRIPT,
            "toolnexus-bridge",
        ]));
        arguments.extend([socat.into(), PROXY_PORT.into(), PROXY_SOCKET.into()]);
    }

    arguments.push(bubblewrap.into());
    arguments.extend(words(["--seccomp", "3", "--args", "4", "--"]));
    arguments.push(child.program.into());
    arguments.extend(child.arguments);
    let command = Command {
        program: "/bin/sh".into(),
        arguments,
        env: Default::default(),
        cwd: "/".into(),
    };
    let resources = Resources {
        _files: files,
        _proxy: proxy,
    };
    Ok((command, resources))
}

/// Returns the options of the child's own sandbox, each ended by a null byte.
fn options(child: &Command, mounts: Mounts, has_network: bool) -> Result<Vec<u8>, String> {
    let mut options = words(["--unshare-all", "--die-with-parent", "--new-session"]);
    options.extend(words(["--cap-drop", "ALL"]));
    options.extend(mounts.into_options());
    options.extend(["--chdir".into(), child.cwd.clone().into()]);

    let mut env = child.env.clone();
    env.insert("TMPDIR".into(), TEMPORARY_FOLDER.into());
    if has_network {
        options.push("--share-net".into());
        let url = format!("http://127.0.0.1:{PROXY_PORT}");
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            env.insert(name.into(), url.as_str().into());
        }
        for name in ["ALL_PROXY", "NO_PROXY", "all_proxy", "no_proxy"] {
            env.remove(OsStr::new(name));
        }
        env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    }
    for (name, value) in env {
        options.extend(["--setenv".into(), name, value]);
    }

    let mut bytes = Vec::new();
    for option in &options {
        if option.as_bytes().contains(&0) {
            return Err("a path or a variable has a null character in it".into());
        }
        bytes.extend_from_slice(option.as_bytes());
        bytes.push(0);
    }
    Ok(bytes)
}

fn words<const N: usize>(words: [&str; N]) -> Vec<OsString> {
    words.map(OsString::from).into()
}

/// Finds a program on this program's own `PATH`, since that of the child is not to be trusted.
///
/// The program runs outside the sandbox, and a `PATH` may well start with a project's
/// `node_modules/.bin`. So one that the child could have put there is passed over, and the system's
/// own comes before one that another server could have.
fn find(program: &str, package: &str, mounts: &Mounts) -> Result<PathBuf, String> {
    let on_path = which::which_all(program).into_iter().flatten();
    on_path
        .filter_map(|path| std::path::absolute(path).ok())
        .filter(|path| !mounts.may_replace(path))
        .min_by_key(|path| !path.starts_with("/usr") && !path.starts_with("/bin"))
        .ok_or_else(|| format!("`{program}` was not found; install {package} on this machine"))
}

fn in_memory(bytes: &[u8]) -> Result<File, String> {
    let create = || -> std::io::Result<File> {
        let mut file = File::from(memfd_create("toolnexus-sandbox", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        Ok(file)
    };
    create().map_err(|error| format!("cannot make a file in memory: {error}"))
}
