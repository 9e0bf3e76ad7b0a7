//! The command `install`, which adds this program to the MCP servers of a host.

mod arguments;
mod edit;
mod host;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use edit::Entry;

use super::args::{Common, DEFAULT_CONFIG, Host, Install};
use super::{parse, terminal, variables};
use crate::config::{Config, MAX_FILE_BYTES};
use crate::support::files::{decode, read_bounded, replace};
use crate::support::names::sanitize;

/// Writes or prints the entry. `in_code` has the configs that the program names itself.
pub(super) fn run(
    install: Install,
    common: &Common,
    in_code: &[Config],
    parser: clap::Command,
) -> Result<(), String> {
    if let Some(missing) = common.config.iter().find(|file| !file.exists()) {
        return Err(format!("there is no config {}", missing.display()));
    }

    let host = install.host;
    let program = std::env::current_exe()
        .map_err(|error| format!("cannot find this program's own path: {error}"))?;
    let own_name = || sanitize(&program.file_stem().unwrap_or_default().to_string_lossy());
    let entry = Entry {
        name: install.entry.unwrap_or_else(own_name),
        command: arguments::text_of(program.as_os_str())?,
        arguments: arguments::for_host(parser)?,
    };
    note_what_is_left_out(common, in_code);

    if install.print {
        terminal::print(entry.add_to("", host)?.trim_end());
        return Ok(());
    }

    let file = match install.into {
        Some(file) => file,
        None => host.config_file(install.scope.unwrap_or_default())?,
    };
    let is_changed = check_is_not_served(&file, common)
        .and_then(|()| add(&entry, host, &file))
        .map_err(|cause| format!("{} is not changed: {cause}", file.display()))?;

    let name = &entry.name;
    let file = file.display();
    terminal::note(if is_changed {
        let arguments = entry.arguments.join(" ");
        let host = host.title();
        format!("wrote `{name}` to {file}, with the arguments `{arguments}`; restart {host}")
    } else {
        format!("{file} has `{name}` already")
    });
    Ok(())
}

/// Points out the settings that this process has, and that the host's will not.
fn note_what_is_left_out(common: &Common, in_code: &[Config]) {
    for name in variables::set_for(&parse::definitions()) {
        terminal::note(format_args!(
            "note: the entry has only flags, and not the variable {name}"
        ));
    }
    let files = in_code.iter().filter_map(Config::path);
    for file in files.filter(|file| file.is_relative()) {
        terminal::note(format_args!(
            "note: this program looks for {} in the folder in which the host starts it",
            file.display()
        ));
    }
    if common.config.is_empty() && in_code.is_empty() && Path::new(DEFAULT_CONFIG).exists() {
        terminal::note(format_args!(
            "note: the entry loads ./{DEFAULT_CONFIG} only if you add `--config {DEFAULT_CONFIG}`"
        ));
    }
}

fn check_is_not_served(file: &Path, common: &Common) -> Result<(), String> {
    let is_file = |config: &PathBuf| {
        let config = config.canonicalize();
        config.is_ok_and(|config| file.canonicalize().is_ok_and(|file| file == config))
    };
    if common.config.iter().any(is_file) {
        let cause = "`--config` names it too, so this program would start itself without end";
        return Err(format!("{cause}; copy its servers to another file"));
    }
    Ok(())
}

/// Adds `entry` to `file`, and returns whether that has changed it.
fn add(entry: &Entry, host: Host, file: &Path) -> Result<bool, String> {
    let file = std::path::absolute(file).map_err(|error| error.to_string())?;
    let folder = file.parent().unwrap_or(&file);
    fs::create_dir_all(folder).map_err(|error| error.to_string())?;
    // Programs that are installed at once take turns, where a folder can be locked.
    let _turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));

    let bytes = match read_bounded(&file, MAX_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes.map_err(|error| error.to_string())?,
    };
    let has_crlf = bytes.contains(&b'\r');
    let before = decode(bytes)?;
    if before.is_windows_1252 {
        return Err("it is not UTF-8; save it as UTF-8".into());
    }

    let mut after = entry.add_to(&before.text, host)?;
    if after == before.text {
        return Ok(false);
    }
    if has_crlf {
        after = after.replace('\n', "\r\n");
    }
    replace(&file, &after).map_err(|error| error.to_string())?;
    Ok(true)
}
