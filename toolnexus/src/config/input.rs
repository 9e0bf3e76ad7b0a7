//! [`Config`]: where one config comes from.

use std::path::{Path, PathBuf};

use serde_json::Value;

/// A config file, or the same as a value. A path and a JSON value convert into one.
#[derive(Clone)]
pub struct Config(pub(super) Origin);

#[derive(Clone)]
pub(super) enum Origin {
    File(PathBuf),
    Value(Value),
}

impl Config {
    /// The file, if it is one.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Origin::File(path) = &self.0 {
            Some(path)
        } else {
            None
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

// A value may hold secrets.
impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Config").field(&self.path()).finish()
    }
}
