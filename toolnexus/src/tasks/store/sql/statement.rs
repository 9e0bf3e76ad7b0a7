//! The text, arguments and rows of a statement that runs on either database.

use std::time::Duration;

use crate::support::error::StoreError;
use crate::support::limits::millis;

/// The longest that one statement may take, including the wait for a connection.
pub(super) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

/// Any reason why a database cannot be opened or reached.
pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Awaits `statement`, and gives up on it after [`STATEMENT_TIMEOUT`].
pub(super) async fn within_timeout<T>(
    statement: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let result = tokio::time::timeout(STATEMENT_TIMEOUT, statement).await;
    result.map_err(|_| {
        StoreError::new(format!(
            "the database did not answer within {STATEMENT_TIMEOUT:?}"
        ))
    })?
}

/// The SQL that each `{placeholder}` in a statement stands for in one database.
pub(super) type Dialect = &'static [(&'static str, &'static str)];

/// Replaces each placeholder in `sql` that `dialect` defines, and leaves other braces as they are.
pub(super) fn expand(dialect: Dialect, sql: &str) -> String {
    let mut expanded = String::with_capacity(2 * sql.len());
    let mut rest = sql;
    while let Some(start) = rest.find('{')
        && let Some(end) = rest.find('}')
    {
        let placeholder = &rest[start..=end];
        let replacement = dialect
            .iter()
            .find(|(name, _)| *name == placeholder)
            .map_or(placeholder, |(_, replacement)| replacement);
        expanded.push_str(&rest[..start]);
        expanded.push_str(replacement);
        rest = &rest[end + 1..];
    }
    expanded.push_str(rest);
    expanded
}

/// The shape of every row that a statement returns. A statement that needs only the number selects
/// `''` as its text.
pub(super) type Row = (i64, String);

/// What a statement has returned and done.
#[derive(Default)]
pub(super) struct Executed {
    pub(super) rows: Vec<Row>,
    /// Whether a write has changed a row. It means nothing for a read.
    pub(super) has_changed: bool,
}

/// The value of one `$n` parameter, where `None` is NULL.
#[derive(Clone)]
pub(super) enum Argument {
    Text(Option<String>),
    Number(Option<i64>),
}

/// Replaces each NUL, which PostgreSQL does not allow in text. Only an id that a caller made up can
/// contain one.
pub(super) fn without_nul(text: String) -> String {
    if text.contains('\0') {
        text.replace('\0', "\u{fffd}")
    } else {
        text
    }
}

/// Converts a number to the nearest that a column can hold.
pub(super) fn clamped(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

impl From<String> for Argument {
    fn from(text: String) -> Self {
        Self::Text(Some(without_nul(text)))
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<u64> for Argument {
    fn from(number: u64) -> Self {
        Self::Number(Some(clamped(number)))
    }
}

impl From<usize> for Argument {
    fn from(number: usize) -> Self {
        (number as u64).into()
    }
}

impl From<Duration> for Argument {
    /// Converts a duration to milliseconds.
    fn from(duration: Duration) -> Self {
        // The cap keeps a sum with a time from overflowing. It also keeps `{now}` minus a lease
        // above 0, the value that marks a released lease.
        let longest = millis(u64::MAX);
        (duration.min(longest).as_millis() as u64).into()
    }
}

/// Builds the arguments of a statement from values that convert to [`Argument`].
macro_rules! arguments {
    ($($value:expr),*) => {
        vec![$($crate::tasks::store::sql::statement::Argument::from($value)),*]
    };
}
pub(super) use arguments;

/// Returns a text up to its first byte that is not UTF-8, which SQLite does not check for. So such
/// a row is one that is cut short, and does not fail the statement for the other rows.
pub(super) fn valid_text(bytes: &[u8]) -> String {
    let text = str::from_utf8(bytes).ok();
    let text = text.or_else(|| Some(bytes.utf8_chunks().next()?.valid()));
    text.unwrap_or_default().to_owned()
}
