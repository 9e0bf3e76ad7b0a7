//! Brings a database's schema up to date.
//!
//! A migration that has been released is never edited. Every change is a new migration.

use super::statement::{Dialect, expand};

const MIGRATIONS: [&str; 2] = [include_str!("schema/1.sql"), include_str!("schema/2.sql")];

/// Selects the version of the schema. It is 0 while that table does not exist.
pub(super) const SELECT_VERSION: &str = "SELECT version FROM toolnexus_schema";

/// Returns the statements that a database of the version `found` needs, or `None` if it is up to
/// date. They must run in the transaction that read the version, which must make every other
/// migration wait.
pub(super) fn migration_from(found: i64, dialect: Dialect) -> Result<Option<String>, String> {
    let known = MIGRATIONS.len();
    let too_new = || {
        format!(
            "its schema has the version {found}, and this release knows only up to {known}; \
             run a newer release"
        )
    };
    let missing = usize::try_from(found)
        .ok()
        .and_then(|found| MIGRATIONS.get(found..))
        .ok_or_else(too_new)?;
    if missing.is_empty() {
        return Ok(None);
    }

    let steps: String = missing.iter().map(|sql| expand(dialect, sql)).collect();
    Ok(Some(format!(
        "{steps}
         CREATE TABLE IF NOT EXISTS toolnexus_schema (version BIGINT NOT NULL);
         DELETE FROM toolnexus_schema;
         INSERT INTO toolnexus_schema VALUES ({known})"
    )))
}
