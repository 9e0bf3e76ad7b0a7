//! The environment variable of each flag, such as `TOOLNEXUS_BASE_URL` for `--base-url`.

use std::ffi::{OsStr, OsString};

use clap::builder::{BoolishValueParser, TypedValueParser as _};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ValueHint};
use heck::ToShoutySnakeCase as _;

use crate::support::process::withhold;

fn name_for(arg: &Arg) -> Option<String> {
    let flag = arg.get_long()?;
    Some(format!("TOOLNEXUS_{}", flag.to_shouty_snake_case()))
}

/// Returns the value of a variable. An empty one counts as unset.
pub(super) fn read(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub(super) fn mention_in_help(arg: Arg) -> Arg {
    let Some(name) = name_for(&arg) else {
        return arg;
    };
    let help = arg.get_help().cloned().unwrap_or_default();
    arg.help(format!("{help} [env: {name}]"))
}

/// Returns the names of the variables of the flags of `command` that are set.
pub(super) fn set_for(command: &clap::Command) -> Vec<String> {
    let names = command.get_arguments().filter_map(name_for);
    names.filter(|name| read(name).is_some()).collect()
}

/// Keeps the variables from child processes. A server that is built on toolnexus would take them
/// for its own, and start the servers of this program's config, itself among them.
pub(super) fn withhold_from_children(parser: &clap::Command) {
    for name in parser.get_subcommands().flat_map(set_for) {
        withhold(&format!("${{{name}}}"));
    }
}

/// Returns the values that the variable of `flag` gives it, or `None` if that is unset or false.
pub(super) fn values_for(flag: &Arg) -> Result<Option<Vec<OsString>>, clap::Error> {
    let Some(name) = name_for(flag) else {
        return Ok(None);
    };
    let Some(value) = read(&name) else {
        return Ok(None);
    };
    let alone = clap::Command::new("").no_binary_name(true).arg(flag);
    let invalid = |cause: &str| {
        let message = format!("the variable {name}: {cause}");
        clap::Error::raw(ErrorKind::InvalidValue, message)
    };

    let mut values: Vec<OsString> = match flag.get_action() {
        ArgAction::SetTrue => {
            let is_on = BoolishValueParser::new().parse_ref(&alone, None, &value);
            let is_on = is_on.map_err(|_| invalid("it must be `true` or `false`"))?;
            return Ok(is_on.then(|| vec![value]));
        }
        ArgAction::Append if flag.get_value_hint() == ValueHint::AnyPath => {
            std::env::split_paths(&value).map(Into::into).collect()
        }
        ArgAction::Append => {
            let list = value.to_string_lossy();
            list.split(',').map(|item| item.trim().into()).collect()
        }
        _ => vec![value],
    };
    values.retain(|value| !value.is_empty());

    let words = values.iter().map(|value| word_for(flag, value));
    if let Err(error) = alone.disable_help_flag(true).try_get_matches_from(words) {
        let cause = error.to_string();
        return Err(invalid(cause.trim_start_matches("error: ").trim_end()));
    }
    Ok(Some(values))
}

/// Writes `flag` with `value` as one word, so that the value cannot be taken for another flag.
pub(super) fn word_for(flag: &Arg, value: &OsStr) -> OsString {
    let mut word = OsString::from(format!("--{}", flag.get_long().unwrap_or_default()));
    if flag.get_action().takes_values() {
        word.push("=");
        word.push(value);
    }
    word
}
