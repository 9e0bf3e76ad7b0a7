//! The text, arguments and rows of a statement that runs on either database.

use std::time::Duration;

use sqlx::AssertSqlSafe;

/// The longest that one statement may take, the wait for a connection included.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// What each `{word}` in a statement stands for.
pub(super) type Words = &'static [(&'static str, &'static str)];

pub(super) fn spell(words: Words, sql: &str) -> AssertSqlSafe<String> {
    let (mut spelt, mut rest) = (String::with_capacity(2 * sql.len()), sql);
    while let Some((start, end)) = rest.find('{').zip(rest.find('}')) {
        let word = &rest[start..=end];
        spelt.extend([
            &rest[..start],
            words
                .iter()
                .find(|(known, _)| *known == word)
                .map_or(word, |(_, meaning)| meaning),
        ]);
        rest = &rest[end + 1..];
    }
    AssertSqlSafe(spelt + rest)
}

/// Every statement gives rows of this shape.
pub(super) type Row = (i64, String);

pub(super) enum Argument {
    Text(Option<String>),
    Number(Option<i64>),
}

impl From<String> for Argument {
    fn from(text: String) -> Self {
        // PostgreSQL has no NUL in text. Only an id that a caller made up can hold one.
        Self::Text(Some(if text.contains('\0') {
            text.replace('\0', "\u{fffd}")
        } else {
            text
        }))
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<u64> for Argument {
    fn from(number: u64) -> Self {
        Self::Number(Some(i64::try_from(number).unwrap_or(i64::MAX)))
    }
}

impl From<usize> for Argument {
    fn from(number: usize) -> Self {
        (number as u64).into()
    }
}

impl From<Duration> for Argument {
    fn from(time: Duration) -> Self {
        // Capped, so that no sum with a time overflows, and a released lease is always old enough.
        (crate::support::limits::millis(u64::MAX)
            .min(time)
            .as_millis() as u64)
            .into()
    }
}

/// The arguments of a statement, from values of any of their types.
macro_rules! arguments {
    ($($value:expr),*) => { vec![$($crate::tasks::store::sql::statement::Argument::from($value)),*] };
}
pub(super) use arguments;

/// Runs a statement on a pool of either kind.
macro_rules! fetch {
    ($pool:expr, $sql:expr, $arguments:expr) => {{
        let bound =
            $arguments
                .iter()
                .fold(sqlx::query_as($sql), |query, argument| match argument {
                    $crate::tasks::store::sql::statement::Argument::Text(text) => {
                        query.bind(text.as_deref())
                    }
                    $crate::tasks::store::sql::statement::Argument::Number(number) => {
                        query.bind(*number)
                    }
                });
        bound
            .fetch_all($pool)
            .await
            .map_err($crate::support::error::StoreError::new)
    }};
}
pub(super) use fetch;
