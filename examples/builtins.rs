//! The built-in file tools, kept inside a folder of their own.

use toolnexus::{Builtins, Filter, Toolkit, json};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = std::env::temp_dir().join(format!("toolnexus-example-{}", std::process::id()));
    std::fs::create_dir(&root)?;
    let builtins = Builtins::new(&root).tools(Filter::all().except(["bash", "webfetch"]));
    let toolkit = Toolkit::builder().builtins(builtins).build().await?;

    for (name, arguments) in [
        (
            "write",
            json!({ "path": "notes/today.md", "content": "Buy coffee.\n" }),
        ),
        (
            "edit",
            json!({ "path": "notes/today.md", "oldString": "coffee", "newString": "tea" }),
        ),
        ("grep", json!({ "pattern": "Buy .*" })),
        ("read", json!({ "path": "../outside.txt" })),
    ] {
        println!("{name}: {}", toolkit.execute(name, arguments).await.text());
    }
    Ok(std::fs::remove_dir_all(root)?)
}
