//! Removes secrets from what tools return.
//!
//! Every result is searched for the secrets of every source, since one server can print another's:
//! it may inherit the variable, or read the file. That guards against accidents. A server that
//! means to leak a secret can always encode it.

mod forms;
mod matcher;

use std::sync::Arc;

pub(crate) use matcher::Matcher;
use parking_lot::{Mutex, RwLock};
use regex::Regex;

use super::Toolkit;
use crate::support::messages::quoted;
use crate::support::names::to_strings;
use crate::support::vars::Secrets;
use crate::tool::{Context, Outcome};

/// Beyond this many sets of secrets, those of the entries that reloads have replaced are dropped.
const MAX_SETS: usize = 4096;

/// Says what else to replace with `***` in the results of tools, beside the secrets that the config
/// expands.
///
/// In a config file this is `toolnexus.redact`.
///
/// ```
/// use toolnexus::Toolkit;
/// use toolnexus::toolkit::Redaction;
///
/// let redaction = Redaction::new().patterns([r"\b\d{3}-\d{2}-\d{4}\b"]);
/// let builder = Toolkit::builder().redact(redaction);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Redaction {
    patterns: Vec<String>,
    values: Vec<String>,
    except: Vec<String>,
}

impl Redaction {
    /// Returns a value that adds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Redacts what matches one of these regular expressions, in the syntax of the `regex` crate.
    /// One that is invalid, or that matches the empty text, stops start-up.
    pub fn patterns<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.patterns.extend(to_strings(patterns));
        self
    }

    /// Redacts these exact values.
    pub fn values<T: Into<String>>(mut self, values: impl IntoIterator<Item = T>) -> Self {
        self.values.extend(to_strings(values));
        self
    }

    /// Says that these expanded values are no secrets, although their names suggest it.
    pub fn except<T: Into<String>>(mut self, values: impl IntoIterator<Item = T>) -> Self {
        self.except.extend(to_strings(values));
        self
    }

    pub(crate) fn and(self, other: Self) -> Self {
        self.patterns(other.patterns)
            .values(other.values)
            .except(other.except)
    }

    pub(crate) fn compile(self) -> Result<Rules, String> {
        let compile = |pattern: &String| {
            let mistake = match Regex::new(pattern) {
                Ok(regex) if !regex.is_match("") => return Ok(regex),
                Ok(_) => "it matches the empty text".to_owned(),
                // The lines before the last only quote the pattern.
                Err(error) => error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .replace("error: ", ""),
            };
            Err(format!(
                "the pattern {} to redact: {mistake}",
                quoted(pattern)
            ))
        };
        Ok(Rules {
            patterns: self
                .patterns
                .iter()
                .map(compile)
                .collect::<Result<_, _>>()?,
            values: self.values,
            except: self.except,
        })
    }
}

impl std::fmt::Debug for Redaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redaction")
            .field("patterns", &self.patterns)
            .finish_non_exhaustive()
    }
}

/// A [`Redaction`] whose patterns are compiled.
#[derive(Default)]
pub(crate) struct Rules {
    patterns: Vec<Regex>,
    values: Vec<String>,
    except: Vec<String>,
}

/// Knows what one toolkit redacts.
#[derive(Default)]
pub(super) struct Redactor {
    rules: Mutex<Rules>,
    sets: Mutex<Vec<Secrets>>,
    /// The matcher, unless there is nothing to redact, and the version that it was built for.
    cached: RwLock<(u64, Option<Arc<Matcher>>)>,
}

impl Redactor {
    pub(super) fn set_rules(&self, rules: Rules) {
        *self.rules.lock() = rules;
        Secrets::touch();
    }

    /// Returns `None` if there is nothing to redact.
    fn matcher(&self) -> Option<Arc<Matcher>> {
        let version = Secrets::version();
        let (built_for, matcher) = self.cached.read().clone();
        if built_for == version {
            return matcher;
        }

        let rules = self.rules.lock();
        let mut secrets: Vec<_> = self.sets.lock().iter().flat_map(Secrets::values).collect();
        secrets.retain(|secret| !rules.except.contains(secret));
        secrets.extend(rules.values.iter().cloned());
        let matcher = Matcher::new(&secrets, &rules.patterns).map(Arc::new);
        *self.cached.write() = (version, matcher.clone());
        matcher
    }

    pub(super) fn has_anything_to_redact(&self) -> bool {
        self.matcher().is_some()
    }

    /// Whether `text` holds what is surely a secret. The patterns are not tried.
    pub(super) fn has_secret(&self, text: &str) -> bool {
        self.matcher().is_some_and(|it| it.has_long_secret(text))
    }

    /// Redacts the result or the error of a call.
    pub(super) fn redact(&self, outcome: &mut Outcome) {
        let Some(matcher) = self.matcher() else {
            return;
        };
        match outcome {
            Outcome::Done(output) => matcher.redact_output(output),
            Outcome::Failed(error) => matcher.redact_error(error),
            Outcome::Suspended(_) | Outcome::Waiting(_) => {}
        }
    }

    /// Has the progress reports and the log messages of a call redacted.
    pub(super) fn guard(&self, cx: &mut Context) {
        let Some(matcher) = self.matcher() else {
            return;
        };
        if let Some((level, send)) = cx.requester.log.take() {
            let matcher = matcher.clone();
            let send = move |mut params: serde_json::Value| {
                if let Some(data) = params.get_mut("data") {
                    matcher.redact_value(data);
                }
                send(params);
            };
            cx.requester.log = Some((level, Arc::new(send)));
        }
        cx.edit_progress(move |progress| {
            matcher.redact_text(&mut progress.message);
        });
    }
}

impl Toolkit {
    /// Returns what redacts a reply that is no result of a call, unless there is nothing to redact.
    pub(crate) fn secret_matcher(&self) -> Option<Arc<Matcher>> {
        self.shared.redactor.matcher()
    }

    /// Keeps the secrets in a set out of results, also those that it gets later.
    pub(crate) fn redact_secrets(&self, secrets: &Secrets) {
        let mut sets = self.shared.redactor.sets.lock();
        if sets.iter().any(|known| known.is_same(secrets)) {
            return;
        }
        if sets.len() >= MAX_SETS
            && let Some(oldest) = sets.iter().position(|set| !set.is_in_use())
        {
            sets.remove(oldest);
        }
        sets.push(secrets.clone());
        Secrets::touch();
    }
}
