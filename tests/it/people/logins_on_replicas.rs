//! Logins on replicas that share a database and no other file, as on two machines.

use toolnexus::{Value, json};

use super::crm::Crm;
use super::gateway::{Gateway, KEY};
use super::logins::{log_in, per_caller};
use crate::support::assert_has;

#[tokio::test]
async fn a_login_stays_with_its_replica_unless_there_is_an_encryption_key() {
    for (key, expected) in [(Value::Null, "needs a login"), (KEY.into(), "annie")] {
        let crm = Crm::start().await;
        let shared = tempfile::tempdir().unwrap();
        let store = format!("sqlite:{}", shared.path().join("tasks.db").display());
        let config = per_caller(&crm, json!({ "store": store, "encryptionKey": key }));
        let first = Gateway::start(config.clone()).await;
        let second = Gateway::start(config).await;

        log_in(&first.person("ann"), "annie").await;

        assert_eq!(first.person("ann").text("crm_whoami").await, "annie");
        assert_has(second.person("ann").text("crm_whoami").await, &[expected]);
    }
}
