//! Compiles and runs the Rust in the README and the guides.

macro_rules! guides {
    ($($name:ident: $path:literal),*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

guides!(readme: "README.md", tools: "docs/tools.md", durable: "docs/durable.md", serving: "docs/serving.md", models: "docs/models.md", a2a: "docs/a2a.md", mcp: "docs/mcp.md");
