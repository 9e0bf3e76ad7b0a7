//! The built-in file tools, kept inside a folder of their own.

use toolnexus::{Builtins, Filter, Toolkit, Value, json};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = std::env::temp_dir().join(format!("toolnexus-example-{}", std::process::id()));
    std::fs::create_dir(&root)?;
    let builtins = Builtins::new(&root).tools(Filter::all().except(["bash", "webfetch"]));
    let toolkit = Toolkit::builder().builtins(builtins).build().await?;

    let write = json!({ "path": "notes/today.md", "content": "Buy coffee.\n" });
    call(&toolkit, "write", write).await;
    let edit = json!({ "path": "notes/today.md", "oldString": "coffee", "newString": "tea" });
    call(&toolkit, "edit", edit).await;
    call(&toolkit, "grep", json!({ "pattern": "Buy .*" })).await;
    // This call is refused, because its path leaves the root.
    call(&toolkit, "read", json!({ "path": "../outside.txt" })).await;

    std::fs::remove_dir_all(root)?;
    Ok(())
}

async fn call(toolkit: &Toolkit, name: &str, arguments: Value) {
    let outcome = toolkit.execute(name, arguments).await;
    println!("{name}: {}", outcome.text());
}
