//! The revisions of MCP that are spoken.

use serde::Serialize;

/// A revision of MCP. A later one compares as greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    /// The stateless revision. It has no handshake, so each request states its own version and
    /// capabilities.
    pub(crate) const MODERN: Self = Self::V2026_07_28;

    /// The newest revision that opens with `initialize`.
    pub(crate) const LATEST_LEGACY: Self = Self::V2025_11_25;

    /// Every revision, newest first.
    pub(crate) const ALL: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|revision| revision.as_str() == text)
    }

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub(crate) fn is_modern(self) -> bool {
        self >= Self::MODERN
    }

    /// Whether it has the tasks that a client asks for in each call. The modern revision has an
    /// extension in their place.
    pub(crate) fn has_legacy_tasks(self) -> bool {
        self == Self::V2025_11_25
    }
}

impl Serialize for Revision {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
