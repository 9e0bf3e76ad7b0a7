//! Parses the URL of a store, as given to `--store`.

use crate::support::messages::{clip, quoted};

/// How much of an unknown scheme an error quotes.
const MAX_SCHEME_CHARS: usize = 12;

/// Where a store is. It has a variant only for the stores that this build can open.
pub(crate) enum Location {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
    #[cfg(feature = "postgres")]
    Postgres,
}

impl Location {
    /// Splits the URL of a store in a file or a folder into its scheme and its path.
    #[cfg(feature = "config")]
    pub(crate) fn split_path(url: &str) -> Option<(&str, &str)> {
        match url.split_once(':')? {
            (_, "" | ":memory:") => None,
            (scheme @ ("sqlite" | "file"), path) => {
                Some((scheme, path.strip_prefix("//").unwrap_or(path)))
            }
            _ => None,
        }
    }

    /// Parses `url`. An error quotes at most its scheme, because the rest may hold a password.
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
        let path = rest.strip_prefix("//").unwrap_or(rest);
        match scheme {
            "memory" if rest.is_empty() => Ok(Self::Memory),
            "sqlite" | "file" if matches!(path, "" | ":memory:") || path.contains('?') => Err(
                "a SQLite store is a path and no more, as in `sqlite:tasks.db` or `file:data`"
                    .into(),
            ),
            #[cfg(feature = "sqlite")]
            "sqlite" => Ok(Self::Sqlite(path.into())),
            #[cfg(feature = "sqlite")]
            "file" => Ok(Self::Sqlite(
                std::path::Path::new(path).join("toolnexus.db"),
            )),
            #[cfg(not(feature = "sqlite"))]
            "sqlite" | "file" => Err(missing_feature("sqlite")),
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Ok(Self::Postgres),
            #[cfg(not(feature = "postgres"))]
            "postgres" | "postgresql" => Err(missing_feature("postgres")),
            unknown => Err(format!(
                "the store {} is not known; use `memory`, `sqlite:FILE`, `file:DIR` or \
                 `postgres://…`",
                quoted(&clip(unknown, MAX_SCHEME_CHARS))
            )),
        }
    }

    /// Keeps the file tools away from the store at `url`, even if this process never opens it.
    #[cfg(feature = "config")]
    #[cfg_attr(
        not(feature = "sqlite"),
        expect(unused_variables, reason = "no other store has files")
    )]
    pub(crate) fn protect_files(url: &str) {
        #[cfg(feature = "sqlite")]
        if let Ok(Self::Sqlite(path)) = Self::parse(url) {
            protect_sqlite_files(&path);
        }
    }
}

/// Protects a SQLite database, and the files that are kept beside it.
#[cfg(all(feature = "sqlite", feature = "client"))]
pub(super) fn protect_sqlite_files(path: &std::path::Path) {
    for suffix in ["", "-wal", "-shm", "-journal", "-lock"] {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        crate::support::protected::protect_store_file(name.as_ref());
    }
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn missing_feature(feature: &str) -> String {
    format!("this store needs the feature `{feature}` of toolnexus; build the program with it")
}
