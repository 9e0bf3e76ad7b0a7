//! The errors and warnings that come up while a toolkit or a server is set up.

use std::fmt;

use serde::Serialize;

/// Why a toolkit could not be built or served.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program or its config is wrong. Every problem found is listed, not just the first.
    #[error("{}", list_problems(.0))]
    Setup(Vec<Problem>),
    /// The listener could not be opened.
    #[error("cannot listen on {addr}: {source}")]
    #[non_exhaustive]
    Listen {
        /// The address that was asked for.
        addr: String,
        /// The reason the system gave.
        source: std::io::Error,
    },
    /// Reading or writing a standard stream failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// A setup error with a single fatal problem.
    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::Setup(vec![Problem::error(message)])
    }
}

// A `main` that returns this error prints it with `Debug`, and a person reads that.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn list_problems(problems: &[Problem]) -> String {
    if let [only] = problems {
        return only.message.clone();
    }

    let mut text = format!("{} problems:", problems.len());
    for problem in problems {
        text.push_str("\n- ");
        text.push_str(&problem.message.replace('\n', "\n  "));
    }
    text
}

/// An error or a warning about a program, its config or its skills.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    level: Level,
    message: String,
    #[serde(skip)]
    is_fatal: bool,
}

/// The severity of a [`Problem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Something may not mean what its author intended.
    Warning,
    /// Something cannot be used.
    Error,
}

impl Problem {
    /// An error that stops start-up.
    pub(crate) fn error(message: impl Into<String>) -> Self {
        Self {
            level: Level::Error,
            message: message.into(),
            is_fatal: true,
        }
    }

    /// An error that disables one server, peer or skill, but does not stop start-up.
    pub(crate) fn bad_entry(message: impl Into<String>) -> Self {
        Self {
            level: Level::Error,
            message: message.into(),
            is_fatal: false,
        }
    }

    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self {
            level: Level::Warning,
            message: message.into(),
            is_fatal: false,
        }
    }

    /// The severity of the problem.
    pub fn level(&self) -> Level {
        self.level
    }

    /// A message that says what is wrong, where, and what to do about it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the problem stops start-up. An error in one server, peer or skill does not.
    pub fn is_fatal(&self) -> bool {
        self.is_fatal
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Warning => "warning",
            Level::Error => "error",
        };
        write!(f, "{level}: {}", self.message)
    }
}

/// What was wrong with the config files when they were last read, for the console.
#[cfg(any(feature = "config", feature = "console"))]
#[derive(Default, Serialize)]
pub(crate) struct ConfigReport {
    /// The problems of the config that is in use.
    pub(crate) problems: Vec<Problem>,
    /// When and why the latest edit was rejected, unless a later one has been applied.
    pub(crate) rejected: Option<(jiff::Timestamp, String)>,
}

/// Logs the problems that are not fatal, and returns the fatal ones, if any, as one error.
pub(crate) fn fail_on_fatal(problems: Vec<Problem>) -> Result<(), Error> {
    let (fatal, non_fatal): (Vec<_>, Vec<_>) = problems.into_iter().partition(Problem::is_fatal);
    for problem in non_fatal {
        match problem.level {
            Level::Warning => tracing::warn!("{}", problem.message),
            Level::Error => tracing::error!("{}", problem.message),
        }
    }

    if fatal.is_empty() {
        Ok(())
    } else {
        Err(Error::Setup(fatal))
    }
}
