//! The versions of A2A, and its bindings to HTTP.

/// A version of the A2A protocol, or a variant of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Version 1.0.
    V1,
    /// Version 0.3.
    V03,
    /// The method names of 1.0 with the bodies of 0.3, and no streaming. The toolnexus libraries in
    /// other languages speak it.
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

    /// The HTTP header that lists the extensions that a request activates.
    pub(crate) fn extensions_header(self) -> &'static str {
        match self {
            Self::V1 => "a2a-extensions",
            Self::V03 | Self::Hybrid => "x-a2a-extensions",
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
    /// Every operation is a JSON-RPC request to the same URL.
    JsonRpc,
    /// Every operation has its own HTTP method and path. This binding is used only with 1.0.
    HttpJson,
}

impl std::fmt::Display for Binding {
    /// Writes the name that the binding has on an agent card.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::JsonRpc => "JSONRPC",
            Self::HttpJson => "HTTP+JSON",
        })
    }
}
