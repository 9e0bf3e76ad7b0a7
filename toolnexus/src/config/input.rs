//! [`Config`]: a config file, or its contents given in code.

use std::path::{Path, PathBuf};

use serde_json::Value;

/// A config file, or the contents of one as a JSON value.
///
/// A `Config` is made with `into` from a path or from a [`serde_json::Value`]. A string counts as
/// a path. The conversion reads nothing: a file is read when the toolkit is built.
#[derive(Clone)]
pub struct Config(pub(super) Origin);

#[derive(Clone)]
pub(super) enum Origin {
    File(PathBuf),
    Value(Value),
}

impl Config {
    /// The path of the file, or `None` for a JSON value.
    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.0 {
            Origin::File(path) => Some(path),
            Origin::Value(_) => None,
        }
    }
}

impl From<Value> for Config {
    fn from(value: Value) -> Self {
        Self(Origin::Value(value))
    }
}

macro_rules! from_paths {
    ($($path:ty),*) => {$(
        impl From<$path> for Config {
            fn from(path: $path) -> Self {
                Self(Origin::File(path.into()))
            }
        }
    )*};
}

from_paths!(&str, String, &String, &Path, PathBuf, &PathBuf);

// Shows only the path, because a JSON value may hold secrets.
impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Config").field(&self.path()).finish()
    }
}
