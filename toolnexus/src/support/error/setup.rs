//! What can go wrong while a toolkit or a server is put together.

use std::fmt;

use serde::Serialize;

/// Why a toolkit could not be built or served.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program or its config is wrong. Every problem found is listed, not just the first.
    #[error("{}", list(.0))]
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

fn list(problems: &[Problem]) -> String {
    match problems {
        [only] => only.message.clone(),
        _ => problems
            .iter()
            .fold(format!("{} problems:", problems.len()), |text, problem| {
                format!("{text}\n- {}", problem.message.replace('\n', "\n  "))
            }),
    }
}

/// One finding about a program, its config or its skills.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    level: Level,
    message: String,
    #[serde(skip)]
    fatal: bool,
}

/// How bad a [`Problem`] is.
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
            fatal: true,
        }
    }

    /// An error that costs one server, peer or skill, while the rest carry on.
    pub(crate) fn bad_entry(message: impl Into<String>) -> Self {
        Self {
            level: Level::Error,
            message: message.into(),
            fatal: false,
        }
    }

    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self {
            level: Level::Warning,
            message: message.into(),
            fatal: false,
        }
    }

    /// How bad it is.
    pub fn level(&self) -> Level {
        self.level
    }

    /// What is wrong, where, and what to do.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether it stops start-up. An error in one server, peer or skill does not.
    pub fn is_fatal(&self) -> bool {
        self.fatal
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

/// Logs the problems that can be lived with, and fails with all the others.
pub(crate) fn settle(problems: Vec<Problem>) -> Result<(), Error> {
    let (fatal, minor): (Vec<_>, Vec<_>) = problems.into_iter().partition(Problem::is_fatal);
    for problem in minor {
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
