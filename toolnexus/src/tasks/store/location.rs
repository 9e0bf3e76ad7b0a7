//! What `--store` may name.

/// Where a store is. It is never one that this build cannot open.
pub(crate) enum Location {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
    #[cfg(feature = "postgres")]
    Postgres,
}

impl Location {
    /// An error quotes no more of the URL than its scheme.
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
        let path = rest.strip_prefix("//").unwrap_or(rest);
        let needs = |feature| {
            Err(format!(
                "this store needs the feature `{feature}` of toolnexus; build the program with it"
            ))
        };
        match scheme {
            "memory" if rest.is_empty() => Ok(Self::Memory),
            "sqlite" | "file" if matches!(path, "" | ":memory:") || path.contains('?') => Err(
                "a SQLite store is a path and no more, as in `sqlite:tasks.db` or `file:data`"
                    .into(),
            ),
            #[cfg(feature = "sqlite")]
            "sqlite" | "file" => {
                let path = std::path::Path::new(path);
                Ok(Self::Sqlite(if scheme == "file" {
                    path.join("toolnexus.db")
                } else {
                    path.into()
                }))
            }
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Ok(Self::Postgres),
            other if ["sqlite", "file"].contains(&other) => needs("sqlite"),
            other if ["postgres", "postgresql"].contains(&other) => needs("postgres"),
            other => Err(format!(
                "the store {} is not known; use `memory`, `sqlite:FILE`, `file:DIR` or `postgres://…`",
                crate::support::messages::quoted(&crate::support::messages::clip(other, 12))
            )),
        }
    }
}
