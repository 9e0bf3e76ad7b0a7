//! Variables in config values, expanded only when a value is used, and kept out of messages.

mod secrets;
mod syntax;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
pub(crate) use secrets::{name_only, sounds_secret};
pub(crate) use syntax::is_identifier;
use syntax::next_variable;
#[cfg(feature = "config")]
pub(crate) use syntax::{has_shell_variable, names_in};

use crate::support::files::{decode, read_bounded};

/// The largest file that `{file:…}` or `envFile` may name.
const MAX_FILE: u64 = 1024 * 1024;
/// Shorter values, such as `1` or `info`, are no secrets, and hiding them would garble messages.
const MIN_SECRET: usize = 6;
/// A token that is rotated on disk gives a new value each time. Only the latest are remembered.
const MAX_SECRETS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum VarError {
    #[error("the variable `{0}` is not set; set it{cure}", cure = or_a_default(.0))]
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

/// Where one config entry takes its variables from. Clones share what they have learnt to hide.
#[derive(Debug, Clone, Default)]
pub(crate) struct Vars {
    /// The folder that relative paths start from.
    pub(crate) config_dir: PathBuf,
    pub(crate) workspace: PathBuf,
    /// From `envFile`. They win over the environment.
    pub(crate) overrides: HashMap<String, SecretString>,
    secrets: Arc<Mutex<Vec<SecretString>>>,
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

    /// The same variables for a value that is no secret, such as a model's id.
    #[cfg(any(feature = "config", feature = "openapi"))]
    pub(crate) fn fresh(&self) -> Self {
        Self {
            secrets: Arc::default(),
            ..self.clone()
        }
    }

    pub(crate) fn expand(&self, template: &str) -> Result<String, VarError> {
        if let Some(name) = template
            .strip_prefix('$')
            .filter(|name| is_identifier(name))
        {
            return self.required(name);
        }
        let mut expanded = String::new();
        let mut rest = template;
        if let Some(path) = rest
            .strip_prefix('~')
            .filter(|path| path.is_empty() || path.starts_with(['/', '\\']))
        {
            expanded = home()?;
            rest = path;
        }
        while let Some((before, body, after)) = next_variable(rest) {
            expanded += before;
            expanded += &self.evaluate(body)?;
            if expanded.len() as u64 > 4 * MAX_FILE {
                return Err(VarError::TooLong);
            }
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn evaluate(&self, body: &str) -> Result<String, VarError> {
        if let Some(path) = body.strip_prefix("file:") {
            return Ok(self.hidden(self.read(path)?.trim().to_owned()));
        }
        if let Some(id) = body.strip_prefix("input:") {
            let variable = id
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                .to_uppercase();
            let value = self.lookup(id).or_else(|| self.lookup(&variable));
            return value.ok_or(VarError::Input {
                id: id.to_owned(),
                variable,
            });
        }
        let body = body.strip_prefix("env:").unwrap_or(body);
        if let Some((name, default)) = body.split_once(":-") {
            // As in a shell, the default also stands in for an empty value.
            let value = self.lookup(name).filter(|value| !value.is_empty());
            return value.map_or_else(|| self.expand(default), Ok);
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
            other => Err(VarError::Unknown(name_only(
                &crate::support::messages::clip(other, 40),
            ))),
        }
    }

    fn lookup(&self, name: &str) -> Option<String> {
        let from_file = self
            .overrides
            .get(name)
            .map(|value| value.expose_secret().to_owned());
        from_file
            .or_else(|| std::env::var(name).ok())
            .map(|value| self.hidden(value))
    }

    fn required(&self, name: &str) -> Result<String, VarError> {
        self.lookup(name)
            .ok_or_else(|| VarError::Unset(name_only(name)))
    }

    /// Reads a small text file, whose path may hold variables and is relative to the config file.
    pub(crate) fn read(&self, path: &str) -> Result<String, VarError> {
        let failed = |cause: String| VarError::File {
            path: path.to_owned(),
            cause,
        };
        let bytes = read_bounded(&self.config_dir.join(self.expand(path)?), MAX_FILE)
            .map_err(|e| failed(e.to_string()))?;
        decode(bytes).map(|text| text.text).map_err(failed)
    }

    /// The variables of `envFile`, which a child process gets too.
    pub(crate) fn exported(&self) -> impl Iterator<Item = (String, String)> {
        self.overrides
            .iter()
            .map(|(name, value)| (name.clone(), value.expose_secret().to_owned()))
    }

    /// Notes `value` as one that [`Vars::redact`] hides.
    pub(crate) fn hidden(&self, value: String) -> String {
        let mut secrets = self.secrets.lock();
        if value.len() >= MIN_SECRET && !secrets.iter().any(|known| known.expose_secret() == value)
        {
            if secrets.len() == MAX_SECRETS {
                secrets.remove(0);
            }
            secrets.push(value.as_str().into());
        }
        value
    }

    /// `text` without any value that has been expanded. Servers do echo tokens in errors and logs.
    pub(crate) fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.lock();
        let mut longest_first: Vec<_> = secrets.iter().map(ExposeSecret::expose_secret).collect();
        longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        longest_first
            .into_iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// A default for a secret would be a password that everyone knows.
fn or_a_default(name: &str) -> String {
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
            ("${LOOP}", "${TOKEN}"),
            (
                "cost $5, a $API_KEY, {\"json\": 1}, ~x, ${open",
                "cost $5, a $API_KEY, {\"json\": 1}, ~x, ${open",
            ),
        ] {
            assert_eq!(vars().expand(template).as_deref(), Ok(expected));
        }
        assert_eq!(vars().expand("~/a"), vars().expand("${userHome}/a"));
    }

    #[test]
    fn an_unset_variable_is_named_and_never_passed_on() {
        assert_eq!(
            vars().expand("a ${NOT_SET_ANYWHERE}"),
            Err(VarError::Unset("NOT_SET_ANYWHERE".into()))
        );
        assert_eq!(
            vars().expand("${command:pick}"),
            Err(VarError::Unknown("command:***".into()))
        );
    }

    #[test]
    fn expanded_values_are_hidden_afterwards() {
        let vars = vars();
        vars.expand("${TOKEN}").unwrap();
        assert_eq!(vars.redact("bad token s3cret-value"), "bad token ***");
    }
}
