//! Keeps the latest events of the audit in memory, for the console of an app that has no database.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{AuditQuery, AuditRecord, AuditStore};
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size_of_map;

/// The memory after which the oldest events are deleted. It holds a few thousand usual ones.
const MAX_BYTES: usize = 8 * 1024 * 1024;

/// Its appends never fail, so no record comes twice.
#[derive(Default)]
pub(crate) struct RecentAudit(Mutex<Records>);

#[derive(Default)]
struct Records {
    in_order: VecDeque<AuditRecord>,
    bytes: usize,
}

impl Records {
    /// Deletes the oldest records for as long as `should_go` says so.
    fn trim(&mut self, should_go: impl Fn(&Self, &AuditRecord) -> bool) {
        while let Some(oldest) = self.in_order.front()
            && should_go(self, oldest)
        {
            self.bytes -= heap_size_of_map(oldest.event());
            self.in_order.pop_front();
        }
    }
}

fn position(record: &AuditRecord) -> (SystemTime, &str) {
    (record.time(), record.id())
}

fn matches(query: &AuditQuery, record: &AuditRecord) -> bool {
    let [after, before] = [&query.after, &query.before].map(Option::as_ref);
    let [caller, tool] = [&query.caller, &query.tool].map(Option::as_deref);
    caller.is_none_or(|caller| record.caller() == Some(caller))
        && tool.is_none_or(|tool| record.tool() == tool)
        && after.is_none_or(|(time, id)| position(record) > (*time, id))
        && before.is_none_or(|(time, id)| position(record) < (*time, id))
}

#[async_trait]
impl AuditStore for RecentAudit {
    async fn append(&self, new: &[AuditRecord]) -> Result<(), StoreError> {
        let mut records = self.0.lock();
        for record in new.iter().cloned() {
            records.bytes += heap_size_of_map(record.event());
            let in_order = &mut records.in_order;
            let place = in_order.partition_point(|other| position(other) < position(&record));
            in_order.insert(place, record);
        }
        records.trim(|records, _| records.bytes > MAX_BYTES);
        Ok(())
    }

    async fn read(&self, query: &AuditQuery) -> Result<Vec<AuditRecord>, StoreError> {
        let records = self.0.lock();
        let matching = records.in_order.iter().filter(|it| matches(query, it));
        Ok(if query.newest_first {
            matching.rev().take(query.limit).cloned().collect()
        } else {
            matching.take(query.limit).cloned().collect()
        })
    }

    async fn prune(&self, retention: Duration) -> Result<(), StoreError> {
        let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > retention);
        self.0.lock().trim(|_, oldest| is_old(oldest.time()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::Caller;
    use crate::toolkit::AuditEvent;

    #[tokio::test]
    async fn the_oldest_events_make_room_for_new_ones() {
        let audit = RecentAudit::default();
        let caller = Caller::named("ann");
        let arguments = "x".repeat(MAX_BYTES * 2 / 5).into();
        for (second, tool) in [(1, "first"), (2, "second"), (3, "third")] {
            let mut event = AuditEvent::new("call", &caller, tool, "done");
            event.arguments = Some(&arguments);
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            audit
                .append(&[AuditRecord::new(&event, time)])
                .await
                .unwrap();
        }

        let all = AuditQuery {
            limit: 10,
            ..AuditQuery::default()
        };
        let kept = audit.read(&all).await.unwrap();

        let tools: Vec<_> = kept.iter().map(AuditRecord::tool).collect();
        assert_eq!(tools, ["second", "third"]);
    }
}
