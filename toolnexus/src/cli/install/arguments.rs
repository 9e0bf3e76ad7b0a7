//! Turns the command line of `install` into the one with which a host starts this program.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args as _, ValueHint};

use crate::cli::args::Install;
use crate::cli::parse::field_of;
use crate::cli::terminal;
use crate::tasks::store::Location;

/// Returns the arguments of this process, with `serve --stdio` in place of `install` and its own
/// flags. Paths become absolute, since a host starts its servers in a folder of its own choice.
pub(super) fn for_host(mut parser: clap::Command) -> Result<Vec<String>, String> {
    let matches = parser.try_get_matches_from_mut(std::env::args_os());
    let matches = matches.map_err(|_| {
        "`install` cannot read this program's own flags; \
         flatten `toolnexus::Args<P>`, where `P` is the type whose `parse` you call"
    })?;
    let of_install = Install::augment_args(clap::Command::new(""));
    let is_of_install = |arg: &Arg| {
        (of_install.get_arguments()).any(|it| field_of(arg) == Some(it.get_id().as_str()))
    };

    let mut words = Vec::new();
    let mut globals = HashSet::new();
    let mut level = Some((&parser, &matches));
    while let Some((command, matches)) = level.take() {
        for arg in command.get_arguments().filter(|arg| !is_of_install(arg)) {
            // clap shows a global flag at every level.
            if !arg.is_global_set() || globals.insert(arg.get_id()) {
                words.extend(words_of(arg, matches)?);
            }
        }
        if let Some((name, inner)) = matches.subcommand() {
            let is_last = inner.subcommand().is_none();
            words.push(if is_last { "serve" } else { name }.to_owned());
            level = command
                .find_subcommand(name)
                .map(|command| (command, inner));
        }
    }
    words.push("--stdio".to_owned());
    Ok(words)
}

/// Writes an argument as often as it was given.
fn words_of(arg: &Arg, matches: &ArgMatches) -> Result<Vec<String>, String> {
    let id = arg.get_id().as_str();
    let Ok(Some(occurrences)) = matches.try_get_raw_occurrences(id) else {
        return Ok(Vec::new());
    };
    let long = arg.get_long().map(|long| format!("--{long}"));
    let flag = long.or(arg.get_short().map(|short| format!("-{short}")));
    match matches.value_source(id) {
        Some(ValueSource::CommandLine) => {}
        // Such a default would mean another file to the host.
        Some(ValueSource::DefaultValue)
            if is_path(arg) && occurrences.clone().flatten().all(is_relative) => {}
        Some(ValueSource::EnvVariable) => {
            let name = flag.as_deref().unwrap_or(id);
            terminal::note(format_args!(
                "note: the entry has only flags, and not the variable of `{name}`"
            ));
            return Ok(Vec::new());
        }
        _ => return Ok(Vec::new()),
    }

    let mut words = Vec::new();
    for occurrence in occurrences {
        let values = occurrence.map(|value| portable(arg, value));
        let mut values = values.collect::<Result<Vec<_>, _>>()?;
        if let Some(delimiter) = arg.get_value_delimiter() {
            values = vec![values.join(&delimiter.to_string())];
        }

        match (flag.clone(), arg.get_action(), &values[..]) {
            (Some(flag), ArgAction::Count, _) => {
                words.extend(vec![flag; matches.get_count(id).into()]);
            }
            (Some(flag), action, _) if !action.takes_values() => words.push(flag),
            (Some(flag), _, [value]) if value.starts_with('-') || arg.is_require_equals_set() => {
                words.push(format!("{flag}={value}"));
            }
            (flag, ..) => words.extend(flag.into_iter().chain(values)),
        }
    }
    Ok(words)
}

/// Returns a value of `arg` in a form that means the same in any working directory.
fn portable(arg: &Arg, value: &OsStr) -> Result<String, String> {
    let value = text_of(value)?;
    let absolute = |path: &str| match std::path::absolute(path) {
        Ok(path) => text_of(path.as_os_str()),
        Err(error) => Err(format!("cannot find {path}: {error}")),
    };

    if field_of(arg) == Some("store")
        && let Some((scheme, path)) = Location::split_path(&value)
    {
        return Ok(format!("{scheme}:{}", absolute(path)?));
    }
    if is_path(arg) && is_relative(value.as_ref()) {
        return absolute(&value);
    }
    Ok(value)
}

fn is_path(arg: &Arg) -> bool {
    let paths = [ValueHint::AnyPath, ValueHint::FilePath, ValueHint::DirPath];
    paths.contains(&arg.get_value_hint())
}

/// Whether `path` starts from the working directory. By custom, `-` is no file at all.
fn is_relative(path: &OsStr) -> bool {
    Path::new(path).is_relative() && !path.is_empty() && path != "-"
}

pub(super) fn text_of(word: &OsStr) -> Result<String, String> {
    let text = word.to_str().map(str::to_owned);
    text.ok_or_else(|| {
        format!(
            "a config cannot hold {}, which is not Unicode",
            word.display()
        )
    })
}
