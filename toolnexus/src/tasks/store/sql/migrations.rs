//! Brings a database's schema up to date.
//!
//! A migration that has been released is never edited. Every change is a new migration.

use sqlx::{AssertSqlSafe, Executor, FromRow, IntoArguments};

use super::statement::{Dialect, expand};
use crate::support::error::StoreError;

const MIGRATIONS: [&str; 2] = [include_str!("schema/1.sql"), include_str!("schema/2.sql")];

/// Applies the migrations that the database lacks.
///
/// The caller must be in a transaction that makes every other migration wait. `count_schema_tables`
/// is a query that counts the tables called `toolnexus_schema`.
pub(super) async fn migrate<D: sqlx::Database>(
    connection: &mut D::Connection,
    dialect: Dialect,
    count_schema_tables: &'static str,
) -> Result<(), StoreError>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'r> (i64,): FromRow<'r, D::Row>,
    D::Arguments: IntoArguments<D>,
{
    let mut select_number = async |sql| {
        sqlx::query_scalar::<D, i64>(sql)
            .fetch_one(&mut *connection)
            .await
            .map_err(StoreError::new)
    };
    let found = if select_number(count_schema_tables).await? == 0 {
        0
    } else {
        select_number("SELECT version FROM toolnexus_schema").await?
    };

    let known = MIGRATIONS.len();
    let too_new = || {
        StoreError::new(format!(
            "its schema has the version {found}, and this release knows only up to {known}; \
             run a newer release"
        ))
    };
    let missing = usize::try_from(found)
        .ok()
        .and_then(|found| MIGRATIONS.get(found..))
        .ok_or_else(too_new)?;
    if missing.is_empty() {
        return Ok(());
    }

    let record_version = format!(
        "CREATE TABLE IF NOT EXISTS toolnexus_schema (version BIGINT NOT NULL);
         DELETE FROM toolnexus_schema;
         INSERT INTO toolnexus_schema VALUES ({known})"
    );
    for step in missing
        .iter()
        .map(|sql| expand(dialect, sql))
        .chain([AssertSqlSafe(record_version)])
    {
        connection
            .execute(sqlx::raw_sql(step))
            .await
            .map_err(StoreError::new)?;
    }
    Ok(())
}
