//! Reads the command line, alone or as a part of the program's own parser.
//!
//! A flag may stand before the command, after it, or in the environment. So clap parses twice. The
//! first pass only collects the words that were given. Those and the variables are then joined into
//! one plain command line, from which the second pass makes the typed values.

use std::collections::HashMap;
use std::ffi::OsString;
use std::marker::PhantomData;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{
    Arg, ArgAction, ArgMatches, Args as _, CommandFactory, FromArgMatches, Subcommand as _,
};

use super::args::{Command, Common, HTTP_FLAGS, Serve};
use super::variables;

/// Starts the id of each argument, to keep it apart from the names of a program's own fields.
const ID_PREFIX: &str = "toolnexus.";

/// The commands and flags of [`serve!`](crate::serve!), to flatten into a clap parser of your own.
///
/// ```no_run
/// use clap::Parser as _;
///
/// #[derive(clap::Parser)]
/// struct Flags {
///     /// The name to greet.
///     #[arg(long, global = true, default_value = "world")]
///     name: String,
///     #[command(flatten)]
///     toolnexus: toolnexus::Args<Self>,
/// }
///
/// let flags = Flags::parse();
/// toolnexus::serve!(args = flags.toolnexus, state = flags.name)
/// ```
///
/// `Parser` is the type whose `parse` you call, so that `completions` and `install` know your flags
/// too. `Args` is opaque, and asks nothing of clap but its major version, 4.
pub struct Args<Parser = Standalone> {
    invocation: Invocation,
    parser: PhantomData<fn() -> Parser>,
}

/// What the command line asks for.
#[derive(Clone)]
pub struct Invocation {
    pub(super) command: Command,
    pub(super) common: Common,
    /// Makes the program's whole parser.
    pub(super) parser: fn() -> clap::Command,
}

/// Serves this program's tools and agents over MCP and A2A, with those of the servers and peers in
/// its config.
///
/// With no command it serves. Logs go to stderr, and RUST_LOG sets their level.
#[derive(clap::Parser)]
pub struct Standalone {
    #[command(flatten)]
    args: Args,
}

impl Invocation {
    /// Parses the process's arguments. For `--help` or a usage error, it prints and exits instead.
    pub(super) fn read(name: &'static str, version: &'static str) -> Self {
        let mut parser = Standalone::command().name(name).version(version);
        match Standalone::from_arg_matches(&parser.get_matches_mut()) {
            Ok(standalone) => standalone.args.invocation,
            Err(error) => error.format(&mut parser).exit(),
        }
    }
}

/// Returns what `args` ask for. Generated code calls this.
pub fn invocation<Parser>(args: Args<Parser>) -> Invocation {
    args.invocation
}

impl<Parser: CommandFactory> clap::Args for Args<Parser> {
    fn augment_args(parser: clap::Command) -> clap::Command {
        let with_prefix = |arg: Arg| {
            let id = format!("{ID_PREFIX}{}", arg.get_id());
            variables::mention_in_help(arg).id(id)
        };
        let own = definitions();
        let flags = own.get_arguments().cloned().map(with_prefix);
        // A command is made anew, since the groups of the derived one have the ids as they were.
        let commands = own.get_subcommands().map(|command| {
            clap::Command::new(command.get_name().to_owned())
                .about(command.get_about().cloned().unwrap_or_default())
                .args(command.get_arguments().cloned().map(with_prefix))
        });
        parser.args(flags).subcommands(commands)
    }

    fn augment_args_for_update(parser: clap::Command) -> clap::Command {
        Self::augment_args(parser)
    }
}

impl<Parser: CommandFactory> FromArgMatches for Args<Parser> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let own = definitions();
        let words = plain_command_line(&own, matches)?;
        let matches = own.no_binary_name(true).try_get_matches_from(words)?;
        let (_, after_command) = matches
            .subcommand()
            .expect("the line starts with a command");

        let invocation = Invocation {
            command: Command::from_arg_matches(&matches)?,
            common: Common::from_arg_matches(after_command)?,
            parser: Parser::command,
        };
        Ok(Self {
            invocation,
            parser: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// Returns a parser that accepts the common flags both before and after the command.
///
/// They are copied into each command rather than marked `global`. Of a global flag that is
/// repeated, clap would keep only the values after the command.
pub(super) fn definitions() -> clap::Command {
    let common = Common::augment_args(clap::Command::new(""));
    let root = Command::augment_subcommands(clap::Command::new(""));
    Serve::augment_args(root)
        .args(common.get_arguments())
        .mut_subcommands(|command| command.args(common.get_arguments()))
}

/// Returns the name of the field behind one of our arguments, or `None` for the program's own.
pub(super) fn field_of(arg: &Arg) -> Option<&str> {
    arg.get_id().as_str().strip_prefix(ID_PREFIX)
}

/// Returns the command, followed by each flag that was given or whose variable is set.
fn plain_command_line(
    own: &clap::Command,
    before: &ArgMatches,
) -> Result<Vec<OsString>, clap::Error> {
    // A command of the program's own counts as none.
    let named = before.subcommand();
    let named = named.filter(|(name, _)| own.find_subcommand(name).is_some());
    let name = named.map_or("serve", |(name, _)| name);
    let command = own.find_subcommand(name).expect("it is one of ours");

    let is_before_command = |field: &&str| !given_in(before, field).is_empty();
    let mut serving_flags = HTTP_FLAGS.iter().chain(&["stdio", "serve_builtins"]);
    if named.is_some() && serving_flags.any(is_before_command) {
        return conflict("the flags for serving go after `serve`, or with no command");
    }

    let mut values = Values::new();
    for field in command.get_arguments().map(|arg| arg.get_id().as_str()) {
        let mut given = given_in(before, field);
        given.extend(named.iter().flat_map(|(_, after)| given_in(after, field)));
        if !given.is_empty() {
            values.insert(field, given);
        }
    }
    add_variables(command, &mut values)?;

    let mut words = vec![OsString::from(name)];
    let mut operands = vec![OsString::from("--")];
    for arg in command.get_arguments() {
        let values = values.remove(arg.get_id().as_str()).unwrap_or_default();
        if arg.is_positional() {
            operands.extend(values);
        } else {
            words.extend(words_for(arg, values));
        }
    }
    Ok([words, operands].concat())
}

/// The values of the arguments that have any, by the names of their fields.
type Values<'a> = HashMap<&'a str, Vec<OsString>>;

/// Adds the variables of the flags that were not given. Two flags that do not go together are an
/// error, but a variable just gives way, since it is set for every command.
fn add_variables<'a>(
    command: &'a clap::Command,
    values: &mut Values<'a>,
) -> Result<(), clap::Error> {
    let http_flag = HTTP_FLAGS.iter().find(|field| values.contains_key(*field));
    if let Some(field) = http_flag.filter(|_| values.contains_key("stdio")) {
        let flag = field.replace('_', "-");
        return conflict(format!("`--stdio` cannot be used with `--{flag}`"));
    }
    let is_caller_given = values.contains_key("caller");

    for arg in command.get_arguments() {
        let field = arg.get_id().as_str();
        let is_overruled = values.contains_key(field) || field == "stdio" && http_flag.is_some();
        if !is_overruled && let Some(set) = variables::values_for(arg)? {
            values.insert(field, set);
        }
    }

    if command.get_name() == "serve" && !values.contains_key("stdio") {
        if is_caller_given {
            return conflict(
                "`--caller` does not go with HTTP, where `toolnexus.auth` names each caller",
            );
        }
        values.remove("caller");
    }
    Ok(())
}

/// Returns the values that the command line itself has for the argument of `field`.
fn given_in(matches: &ArgMatches, field: &str) -> Vec<OsString> {
    let id = format!("{ID_PREFIX}{field}");
    match matches.try_get_raw(&id) {
        Ok(Some(values)) if matches.value_source(&id) == Some(ValueSource::CommandLine) => {
            values.map(OsString::from).collect()
        }
        _ => Vec::new(),
    }
}

/// Writes a flag for each of `values`. Of a flag that does not repeat, the last one counts.
fn words_for(flag: &Arg, mut values: Vec<OsString>) -> Vec<OsString> {
    if !matches!(flag.get_action(), ArgAction::Append) {
        values = Vec::from_iter(values.pop());
    }
    let word = |value: OsString| variables::word_for(flag, &value);
    values.into_iter().map(word).collect()
}

fn conflict<T>(message: impl std::fmt::Display) -> Result<T, clap::Error> {
    Err(clap::Error::raw(ErrorKind::ArgumentConflict, message))
}

impl<Parser> Clone for Args<Parser> {
    fn clone(&self) -> Self {
        Self {
            invocation: self.invocation.clone(),
            parser: PhantomData,
        }
    }
}

// The URL of a store may hold a password.
impl<Parser> std::fmt::Debug for Args<Parser> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Args").finish_non_exhaustive()
    }
}
