//! Each built-in store passes the suite that the library offers to authors of stores.

use toolnexus::SqlStore;
use toolnexus::llm::MemoryConversations;
use toolnexus::store::MemoryStore;
use toolnexus::testing::{check_conversation_store, check_task_store};

use super::databases::{create_postgres, sqlite_url};

async fn check_database(url: &str) {
    let store = SqlStore::open(url).await.unwrap();
    check_task_store(&store).await.unwrap();
    check_conversation_store(&store).await.unwrap();
}

#[tokio::test]
async fn memory_passes_the_suite() {
    check_task_store(&MemoryStore::default()).await.unwrap();
    check_conversation_store(&MemoryConversations::default())
        .await
        .unwrap();
}

#[tokio::test]
async fn sqlite_passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    check_database(&sqlite_url(folder.path())).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn postgres_passes_the_suite() {
    check_database(&create_postgres("suite").await).await;
}
