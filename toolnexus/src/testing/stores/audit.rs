//! Checks a store of audit records.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::fixtures::HOUR;
use crate::auth::Caller;
use crate::support::error::StoreError;
use crate::toolkit::{AuditEvent, AuditQuery, AuditRecord, AuditStore};

fn record(caller: &Caller, tool: &str, age: Duration) -> AuditRecord {
    let arguments = json!({ "z": "nul \0 é", "a": 1.0 });
    let mut event = AuditEvent::new("call", caller, tool, "done");
    event.arguments = Some(&arguments);
    AuditRecord::new(&event, SystemTime::now() - age)
}

pub(super) async fn check(store: &dyn AuditStore) -> Result<(), StoreError> {
    let ann = Caller::named("ann\0");
    let records = [
        record(&ann, "add", 4 * HOUR),
        record(&Caller::default(), "add", 3 * HOUR),
        record(&ann, "delete", HOUR),
    ];
    store.append(&records[1..]).await?;
    store.append(&records[..2]).await?;

    let all = AuditQuery {
        limit: 10,
        ..AuditQuery::default()
    };
    assert_eq!(
        store.read(&all).await?,
        records,
        "records come back whole, oldest first, and once however often they were appended"
    );

    let of_ann = AuditQuery {
        caller: ann.name().map(Into::into),
        ..all.clone()
    };
    let of_add = AuditQuery {
        tool: Some("add".into()),
        ..all.clone()
    };
    let of_both = AuditQuery {
        caller: of_ann.caller.clone(),
        ..of_add.clone()
    };
    let second_page = AuditQuery {
        after: Some((records[0].time(), records[0].id().to_owned())),
        limit: 1,
        ..all.clone()
    };
    let newest_of_ann = AuditQuery {
        newest_first: true,
        ..of_ann.clone()
    };
    let second_page_backwards = AuditQuery {
        before: Some((records[2].time(), records[2].id().to_owned())),
        newest_first: true,
        limit: 1,
        ..all.clone()
    };
    for (query, expected) in [
        (of_ann, &[0, 2][..]),
        (of_add, &[0, 1]),
        (of_both, &[0]),
        (second_page, &[1]),
        (newest_of_ann, &[2, 0]),
        (second_page_backwards, &[1]),
    ] {
        let expected: Vec<_> = expected
            .iter()
            .map(|&index| records[index].clone())
            .collect();
        assert_eq!(
            store.read(&query).await?,
            expected,
            "the records of {query:?}"
        );
    }

    store.prune(2 * HOUR).await?;
    assert_eq!(
        store.read(&all).await?,
        records[2..],
        "pruning deletes the records that are older than the retention, and no others"
    );
    Ok(())
}
