//! Brings a schema up to date. A migration that has been released is never edited: a change is a
//! new one.

use sqlx::{AssertSqlSafe, Executor, FromRow, IntoArguments};

use super::statement::{Words, spell};
use crate::support::error::StoreError;

const MIGRATIONS: [&str; 2] = [include_str!("schema/1.sql"), include_str!("schema/2.sql")];

/// Runs within a transaction that keeps every other migration waiting. `has_schema` counts the
/// tables called `toolnexus_schema`.
pub(super) async fn migrate<D: sqlx::Database>(
    connection: &mut D::Connection,
    words: Words,
    has_schema: &'static str,
) -> Result<(), StoreError>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'r> (i64,): FromRow<'r, D::Row>,
    D::Arguments: IntoArguments<D>,
{
    let mut number = async |sql| {
        sqlx::query_scalar::<D, i64>(sql)
            .fetch_one(&mut *connection)
            .await
            .map_err(StoreError::new)
    };
    let found = if number(has_schema).await? == 0 {
        0
    } else {
        number("SELECT version FROM toolnexus_schema").await?
    };
    let known = MIGRATIONS.len();
    let newer = || {
        StoreError::new(format!(
            "its schema has the version {found}, and this release knows only up to {known}; run a newer release"
        ))
    };
    let missing = usize::try_from(found)
        .ok()
        .and_then(|found| MIGRATIONS.get(found..))
        .ok_or_else(newer)?;
    if missing.is_empty() {
        return Ok(());
    }
    let note = format!(
        "CREATE TABLE IF NOT EXISTS toolnexus_schema (version BIGINT NOT NULL);
         DELETE FROM toolnexus_schema;
         INSERT INTO toolnexus_schema VALUES ({known})"
    );
    for step in missing
        .iter()
        .map(|sql| spell(words, sql))
        .chain([AssertSqlSafe(note)])
    {
        connection
            .execute(sqlx::raw_sql(step))
            .await
            .map_err(StoreError::new)?;
    }
    Ok(())
}
