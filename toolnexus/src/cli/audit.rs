//! The command `audit`, which prints the stored audit.

use std::io::Write as _;

use super::args::AuditFilters;
use super::status::SUCCESS;
use crate::app::App;
use crate::support::error::Error;
use crate::support::json::to_json;
use crate::support::names::wildcard_match;
use crate::toolkit::AuditQuery;

/// How many records are read at once.
const PAGE_SIZE: usize = 500;

/// Prints the records of `caller`, or of everyone, that pass `filters`.
pub(super) async fn run(
    app: App,
    caller: Option<String>,
    filters: AuditFilters,
) -> Result<i32, Error> {
    let store = app.into_audit_store().await?;
    let pattern = filters.tool.as_deref().unwrap_or("*");
    let mut query = AuditQuery {
        caller,
        tool: filters.tool.clone().filter(|name| !name.contains('*')),
        after: filters.since.map(|time| (time, String::new())),
        limit: PAGE_SIZE,
        ..AuditQuery::default()
    };

    loop {
        let records = store
            .read(&query)
            .await
            .map_err(|error| Error::setup(error.to_string()))?;
        for record in records
            .iter()
            .filter(|record| wildcard_match(pattern, record.tool()))
        {
            // A reader such as `head` closes the pipe once it has enough.
            if writeln!(std::io::stdout(), "{}", to_json(record)).is_err() {
                return Ok(SUCCESS);
            }
        }
        match records.last() {
            Some(last) => query.after = Some((last.time(), last.id().to_owned())),
            None => return Ok(SUCCESS),
        }
    }
}
