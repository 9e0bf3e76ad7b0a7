//! The versions of A2A, and its bindings to HTTP.

/// A way of speaking A2A.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Version 1.0.
    V1,
    /// Version 0.3.
    V03,
    /// The method names of 1.0 with the bodies of 0.3, and no streams.
    Hybrid,
}

impl Dialect {
    /// The dialect that a version such as `1.0` or `0.3.0` names.
    pub(crate) fn of_version(version: &str) -> Option<Self> {
        let mut numbers = version.trim().split('.');
        match (numbers.next()?, numbers.next()) {
            ("1", None | Some("0")) => Some(Self::V1),
            ("0", Some("3")) => Some(Self::V03),
            _ => None,
        }
    }

    pub(crate) fn extensions_header(self) -> &'static str {
        if self == Self::V1 {
            "a2a-extensions"
        } else {
            "x-a2a-extensions"
        }
    }
}

impl std::fmt::Display for Dialect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::V1 => "1.0",
            Self::V03 => "0.3",
            Self::Hybrid => "hybrid",
        })
    }
}

/// How operations are carried over HTTP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Each is a JSON-RPC request to one URL.
    JsonRpc,
    /// Each has a method and a path of its own. Only 1.0 is spoken this way.
    HttpJson,
}

impl std::fmt::Display for Binding {
    /// As a card spells it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::JsonRpc {
            "JSONRPC"
        } else {
            "HTTP+JSON"
        })
    }
}
