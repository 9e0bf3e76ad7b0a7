//! Expands the variables in config values, and redacts their values from messages.
//!
//! A config value stays a template such as `Bearer ${TOKEN}` until it is used, so a token that is
//! rotated on disk is read again. Any expanded value may be a secret, so [`Vars`] remembers each
//! one and can remove it from an error or a log line.

mod expanded;
mod files;
mod secrets;
mod syntax;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use expanded::Secrets;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
pub(crate) use secrets::{redact_name, sounds_secret};
pub(crate) use syntax::is_identifier;
#[cfg(feature = "config")]
pub(crate) use syntax::{has_shell_variable, has_variable, names_in};
use syntax::{input_variable, split_at_variable};

use crate::support::files::{decode, read_bounded};
use crate::support::messages::clip;
use crate::support::protected::protect_file;

/// The largest file that `{file:…}` or `envFile` may name.
const MAX_FILE_BYTES: u64 = 1024 * 1024;
/// The most that the variables of one template may expand to.
const MAX_EXPANDED_BYTES: usize = 4 * 1024 * 1024;
/// Shorter values, such as `1` or `info`, are not secrets, and redacting them would garble
/// messages.
const MIN_SECRET_BYTES: usize = 6;
/// How many secrets are remembered. A token that is rotated on disk gives a new value each time, so
/// the oldest are dropped.
const MAX_SECRETS: usize = 256;
/// How much of an unknown variable an error quotes.
const MAX_QUOTED_CHARS: usize = 40;

/// Why a template could not be expanded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum VarError {
    #[error("the variable `{0}` is not set; set it{hint}", hint = default_hint(.0))]
    Unset(String),
    #[error("`${{input:{id}}}` is taken from the environment; set `{variable}`")]
    Input { id: String, variable: String },
    #[error("`${{{0}}}` is not a variable this program knows; use `${{NAME}}` or `${{env:NAME}}`")]
    Unknown(String),
    #[error("its variables expand to more than 4 MiB")]
    TooLong,
    #[error("cannot read {path}: {cause}")]
    File { path: String, cause: String },
}

/// The variables of one config entry. Clones share the list of secrets to redact.
#[derive(Debug, Clone, Default)]
pub(crate) struct Vars {
    /// The folder that relative paths start from.
    pub(crate) config_dir: PathBuf,
    /// The value of `${workspaceFolder}`.
    pub(crate) workspace: PathBuf,
    /// The variables from `envFile`, which take precedence over the environment.
    pub(crate) overrides: HashMap<String, SecretString>,
    /// The values that [`Vars::redact`] removes, oldest first.
    secrets: Arc<Mutex<Vec<SecretString>>>,
    /// Those among them that are kept out of the results of tools too.
    pub(crate) expanded: Secrets,
    /// The files that have been read.
    files: Arc<Mutex<BTreeSet<PathBuf>>>,
    expansions: Arc<files::Expansions>,
}

impl Vars {
    #[cfg(feature = "config")]
    pub(crate) fn new(config_dir: PathBuf, workspace: PathBuf) -> Self {
        Self {
            config_dir,
            workspace,
            ..Self::default()
        }
    }

    /// Whether both were made for one config file.
    #[cfg(feature = "config")]
    pub(crate) fn is_of_same_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.files, &other.files)
    }

    /// A copy with an empty list of secrets of its own. Use it to expand a value that is not a
    /// secret, such as the id of a model, so that this value is not redacted from messages.
    pub(crate) fn without_secrets(&self) -> Self {
        Self {
            secrets: Arc::default(),
            expansions: Arc::default(),
            ..self.clone()
        }
    }

    /// Replaces the variables in `template` with their values.
    ///
    /// `${…}`, `{env:…}` and `{file:…}` are expanded anywhere, `$NAME` only if it is the whole
    /// template, and `~` only at the start of a path. A value is not expanded again.
    ///
    /// It blocks to read a file, unless the template has been [refreshed](Self::refresh).
    pub(crate) fn expand(&self, template: &str) -> Result<String, VarError> {
        let refreshed = self.expansions.get(template);
        refreshed.unwrap_or_else(|| self.expand_anew(template))
    }

    fn expand_anew(&self, template: &str) -> Result<String, VarError> {
        if let Some(name) = template.strip_prefix('$')
            && is_identifier(name)
        {
            return self.required(name);
        }

        let mut expanded = String::new();
        let mut rest = template;
        if let Some(path) = rest.strip_prefix('~')
            && (path.is_empty() || path.starts_with(['/', '\\']))
        {
            expanded = home()?;
            rest = path;
        }

        while let Some(split) = split_at_variable(rest) {
            expanded += split.before;
            expanded += &self.evaluate(split.body)?;
            if expanded.len() > MAX_EXPANDED_BYTES {
                return Err(VarError::TooLong);
            }
            rest = split.after;
        }
        Ok(expanded + rest)
    }

    /// The value of one variable. `body` is the text between its braces.
    fn evaluate(&self, body: &str) -> Result<String, VarError> {
        if let Some(path) = body.strip_prefix("file:") {
            let text = self.read(path)?.trim().to_owned();
            self.expanded.add_file(&text);
            return Ok(self.record_secret(text));
        }
        if let Some(id) = body.strip_prefix("input:") {
            return self.input(id);
        }

        let body = body.strip_prefix("env:").unwrap_or(body);
        if let Some((name, default)) = body.split_once(":-") {
            // As in a shell, the default also replaces an empty value.
            return match self.lookup(name) {
                Some(value) if !value.is_empty() => Ok(value),
                _ => self.expand_anew(default),
            };
        }

        let workspace = || std::path::absolute(self.workspace.join(".")).unwrap_or_default();
        match body {
            "workspaceFolder" | "workspaceRoot" => Ok(workspace().display().to_string()),
            name if name.starts_with("workspaceFolder:") => Ok(workspace().display().to_string()),
            "workspaceFolderBasename" => Ok(workspace()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into()),
            "userHome" => home(),
            "pathSeparator" | "/" => Ok(std::path::MAIN_SEPARATOR.into()),
            name if !name.is_empty() && !name.contains([':', '$', '{', '=', ' ', '\0']) => {
                self.required(name)
            }
            other => Err(VarError::Unknown(redact_name(&clip(
                other,
                MAX_QUOTED_CHARS,
            )))),
        }
    }

    /// The value of `${input:id}`, for which an editor would prompt its user. Here it comes from
    /// the environment: `api-key` is looked up as written, and then as `API_KEY`.
    fn input(&self, id: &str) -> Result<String, VarError> {
        let variable = input_variable(id);
        let value = self.lookup(id).or_else(|| self.lookup(&variable));
        value.ok_or(VarError::Input {
            id: id.to_owned(),
            variable,
        })
    }

    /// Reads a variable from `envFile` or else the environment, and records its value as a secret.
    fn lookup(&self, name: &str) -> Option<String> {
        let value = self.peek(name)?;
        self.expanded.consider(name, &value);
        Some(self.record_secret(value))
    }

    fn peek(&self, name: &str) -> Option<String> {
        match self.overrides.get(name) {
            Some(value) => Some(value.expose_secret().to_owned()),
            None => std::env::var(name).ok(),
        }
    }

    fn required(&self, name: &str) -> Result<String, VarError> {
        self.lookup(name)
            .ok_or_else(|| VarError::Unset(redact_name(name)))
    }

    /// Reads a small text file, whose path may hold variables and is relative to the config file.
    pub(crate) fn read(&self, path: &str) -> Result<String, VarError> {
        let failed = |cause: String| VarError::File {
            path: path.to_owned(),
            cause,
        };
        let full_path = self.config_dir.join(self.expand_anew(path)?);
        protect_file(&full_path);
        self.files.lock().insert(full_path.clone());
        let bytes =
            read_bounded(&full_path, MAX_FILE_BYTES).map_err(|error| failed(error.to_string()))?;
        decode(bytes).map(|decoded| decoded.text).map_err(failed)
    }

    /// The files that this value or a clone of it has read, or has tried to.
    #[cfg(feature = "config")]
    pub(crate) fn files_read(&self) -> Vec<PathBuf> {
        self.files.lock().iter().cloned().collect()
    }

    /// The variables of `envFile`, which a child process gets too.
    pub(crate) fn exported(&self) -> impl Iterator<Item = (String, String)> {
        self.overrides.iter().map(|(name, value)| {
            self.expanded.consider(name, value.expose_secret());
            (name.clone(), value.expose_secret().to_owned())
        })
    }

    /// Records `value` as a secret for [`Vars::redact`] to remove, and returns it unchanged.
    pub(crate) fn record_secret(&self, value: String) -> String {
        let mut secrets = self.secrets.lock();
        if value.len() >= MIN_SECRET_BYTES
            && !secrets.iter().any(|known| known.expose_secret() == value)
        {
            if secrets.len() == MAX_SECRETS {
                secrets.remove(0);
            }
            secrets.push(value.as_str().into());
        }
        value
    }

    /// Replaces each recorded secret in `text` with `***`. Servers do echo tokens in their errors
    /// and logs.
    pub(crate) fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.lock();
        // If one secret contains another, replacing the shorter first would leave part of the
        // longer one.
        let mut longest_first: Vec<_> = secrets.iter().map(ExposeSecret::expose_secret).collect();
        longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let mut redacted = text.to_owned();
        for secret in longest_first {
            redacted = redacted.replace(secret, "***");
        }
        redacted
    }
}

/// Suggests giving an unset variable a default, unless it seems to be a secret. A default for a
/// secret would be a password that everyone knows.
fn default_hint(name: &str) -> String {
    if sounds_secret(name) {
        String::new()
    } else {
        format!(", or give a default with `${{{name}:-value}}`")
    }
}

fn home() -> Result<String, VarError> {
    std::env::home_dir()
        .map(|home| home.display().to_string())
        .ok_or_else(|| VarError::Unset("HOME".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vars() -> Vars {
        let pairs = [
            ("TOKEN", "s3cret-value"),
            ("EMPTY", ""),
            ("API_KEY", "k"),
            ("LOOP", "${TOKEN}"),
        ];
        Vars {
            overrides: pairs
                .map(|(name, value)| (name.to_owned(), value.into()))
                .into(),
            ..Vars::default()
        }
    }

    #[test]
    fn every_form_expands() {
        for (template, expected) in [
            ("Bearer ${TOKEN}", "Bearer s3cret-value"),
            ("${env:API_KEY}{env:API_KEY}", "kk"),
            ("$API_KEY", "k"),
            ("${input:api-key}", "k"),
            ("${EMPTY:-a}${NOT_SET_ANYWHERE:-${API_KEY}}", "ak"),
        ] {
            assert_eq!(vars().expand(template).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_value_is_not_expanded_again() {
        assert_eq!(vars().expand("${LOOP}").as_deref(), Ok("${TOKEN}"));
    }

    #[test]
    fn text_that_only_resembles_a_variable_is_left_alone() {
        let text = "cost $5, a $API_KEY, {\"json\": 1}, ~x, ${open";
        assert_eq!(vars().expand(text).as_deref(), Ok(text));
    }

    #[test]
    fn a_leading_tilde_is_the_home_folder() {
        assert_eq!(vars().expand("~/a"), vars().expand("${userHome}/a"));
    }

    #[test]
    fn an_unset_variable_is_an_error_that_names_it() {
        assert_eq!(
            vars().expand("a ${NOT_SET_ANYWHERE}"),
            Err(VarError::Unset("NOT_SET_ANYWHERE".into()))
        );
    }

    #[test]
    fn an_unknown_kind_of_variable_is_an_error_that_hides_its_argument() {
        assert_eq!(
            vars().expand("${command:pick}"),
            Err(VarError::Unknown("command:***".into()))
        );
    }

    #[test]
    fn expanded_values_are_redacted_afterwards() {
        let vars = vars();
        vars.expand("${TOKEN}").unwrap();
        assert_eq!(vars.redact("bad token s3cret-value"), "bad token ***");
    }
}
