//! JSON that stays text until something reads it.
//!
//! A gateway only passes most of a message on. Parsing that part and writing it again would cost
//! several times what it takes to receive and send it.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// The text of a JSON value. It shares the buffer of the message that it is a part of.
#[derive(Debug, Clone)]
pub(crate) struct RawJson {
    message: Arc<String>,
    range: Range<usize>,
}

#[cfg(feature = "client")]
impl RawJson {
    /// Returns `value` without a copy. It must have been parsed from this text.
    pub(crate) fn part(&self, value: &RawValue) -> Self {
        let start = value.get().as_ptr().addr() - self.message.as_ptr().addr();
        Self {
            message: self.message.clone(),
            range: start..start + value.get().len(),
        }
    }
}

impl From<String> for RawJson {
    fn from(json: String) -> Self {
        Self {
            range: 0..json.len(),
            message: Arc::new(json),
        }
    }
}

impl Deref for RawJson {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message[self.range.clone()]
    }
}

/// Whether `json` can be part of a message on stdio or in an event stream, which is one line.
pub(crate) fn is_one_line(json: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_none()
}

/// Whether the byte that follows this part of a string is escaped.
pub(crate) fn escapes_next(text: &[u8]) -> bool {
    let backslashes = text.iter().rev().take_while(|byte| **byte == b'\\');
    backslashes.count() % 2 == 1
}

/// A `T` that is parsed when it is first read.
#[derive(Clone)]
pub(crate) enum Lazy<T> {
    Parsed(T),
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "nothing is passed on")
    )]
    Raw(Arc<(RawJson, OnceLock<T>)>),
}

impl<T: Clone + DeserializeOwned + From<String>> Lazy<T> {
    /// Keeps `json`, which must be [one line](is_one_line).
    #[cfg(feature = "client")]
    pub(crate) fn raw(json: RawJson) -> Self {
        Self::Raw(Arc::new((json, OnceLock::new())))
    }

    pub(crate) fn get(&self) -> &T {
        match self {
            Self::Parsed(value) => value,
            Self::Raw(raw) => raw.1.get_or_init(|| parse(&raw.0)),
        }
    }

    #[cfg(feature = "client")]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        match self {
            Self::Parsed(value) => value,
            Self::Raw(raw) => {
                *self = Self::Parsed(raw.1.get().cloned().unwrap_or_else(|| parse(&raw.0)));
                self.get_mut()
            }
        }
    }

    pub(crate) fn into_inner(self) -> T {
        match self {
            Self::Parsed(value) => value,
            Self::Raw(raw) => {
                let (json, parsed) = Arc::unwrap_or_clone(raw);
                parsed.into_inner().unwrap_or_else(|| parse(&json))
            }
        }
    }

    /// Returns the text, unless something has read the value.
    ///
    /// An object may repeat a key, and parsers differ in which one counts. So what has been read,
    /// and perhaps checked, must be written as it was understood.
    pub(crate) fn unread(&self) -> Option<&str> {
        match self {
            Self::Raw(raw) if raw.1.get().is_none() => Some(&raw.0),
            _ => None,
        }
    }
}

/// JSON allows a number that no float can hold. A value that has one is replaced by the error,
/// since whoever reads it could not check it.
fn parse<T: DeserializeOwned + From<String>>(json: &str) -> T {
    serde_json::from_str(json).unwrap_or_else(|error| format!("invalid JSON: {error}").into())
}

impl<T: Clone + DeserializeOwned + From<String> + PartialEq> PartialEq for Lazy<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Clone + DeserializeOwned + From<String> + std::fmt::Debug> std::fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

impl<T: Clone + DeserializeOwned + From<String> + Serialize> Serialize for Lazy<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lazy<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::Parsed)
    }
}

/// The key of a member, which is copied only if it has an escape.
#[derive(Deserialize)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

/// The members of an object in their order, each with the text of its value.
pub(crate) struct Members<'a>(pub(crate) Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// Returns the value of `key`. If the key is repeated, the last one counts, as in a map.
    pub(crate) fn get(&self, key: &str) -> Option<&'a RawValue> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key)?;
        Some(value)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor)
    }
}

struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Members<'de>, A::Error> {
        let mut members = Vec::new();
        while let Some((Key(key), value)) = entries.next_entry()? {
            members.push((key, value));
        }
        Ok(Members(members))
    }
}
