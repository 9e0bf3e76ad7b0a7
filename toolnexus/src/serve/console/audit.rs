//! The console's search of the audit, which is for operators.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::host::Visitor;
use crate::serve::admission::Refused;
use crate::support::heap_size::heap_size_of_map;
use crate::support::names::wildcard_match;
use crate::tasks::runtime::Refusal;
use crate::toolkit::{AuditQuery, AuditRecord};

const PAGE_RECORDS: usize = 50;
/// A page ends once its records take this much memory, as they may with their arguments.
const PAGE_BYTES: usize = 2 * 1024 * 1024;
/// A page ends after this many records, even if none of them has matched.
const MAX_SCANNED_RECORDS: usize = 10_000;

/// The parameters of the operation `audit`. A record must pass every filter that is set.
#[derive(Deserialize)]
pub(super) struct Search {
    caller: Option<String>,
    /// A name, in which `*` stands for any run of characters.
    tool: Option<String>,
    kind: Option<String>,
    outcome: Option<String>,
    since: Option<Timestamp>,
    /// The `next` of the previous page.
    before: Option<(Timestamp, String)>,
}

impl Search {
    /// The part of this search that a store can do itself.
    fn to_query(&self) -> AuditQuery {
        AuditQuery {
            caller: self.caller.clone(),
            tool: self.tool.clone().filter(|name| !name.contains('*')),
            after: self.since.map(|time| (time.into(), String::new())),
            before: self.before.clone().map(|(time, id)| (time.into(), id)),
            newest_first: true,
            limit: PAGE_RECORDS,
        }
    }

    fn matches(&self, record: &AuditRecord) -> bool {
        let has = |member: &str, wanted: &Option<String>| {
            let found = record.event().get(member).and_then(Value::as_str);
            wanted.is_none() || wanted.as_deref() == found
        };
        wildcard_match(self.tool.as_deref().unwrap_or("*"), record.tool())
            && has("kind", &self.kind)
            && has("outcome", &self.outcome)
    }
}

impl Visitor<'_> {
    /// Returns a page of the matching records, newest first, or `null` if no audit is kept.
    pub(super) async fn search_audit(&self, search: Search) -> Result<Value, Refused> {
        self.check_operator()?;
        let Some(store) = &self.host.audit else {
            return Ok(Value::Null);
        };

        let mut query = search.to_query();
        let mut records = Vec::new();
        let mut bytes = 0;
        'scan: for _ in 0..MAX_SCANNED_RECORDS / query.limit {
            let batch = store.read(&query).await.map_err(Refusal::from)?;
            let is_last_batch = batch.len() < query.limit;
            for record in batch {
                let position = (record.time(), record.id().to_owned());
                if search.matches(&record) {
                    if records.len() == PAGE_RECORDS || bytes >= PAGE_BYTES {
                        break 'scan;
                    }
                    bytes += heap_size_of_map(record.event());
                    records.push(record);
                }
                query.before = Some(position);
            }
            if is_last_batch {
                query.before = None;
                break;
            }
        }

        let next = query
            .before
            .map(|(time, id)| (Timestamp::try_from(time).ok(), id));
        let is_stored = self.host.runtime.store.audit_store().is_some();
        Ok(json!({ "records": records, "next": next, "isStored": is_stored }))
    }
}
