//! A parsed file that remembers where each thing stands, and keeps keys that are given twice.

use serde_json::Value;

pub(super) enum Node {
    Null,
    Bool(bool),
    /// As it was written: the argument `3.10` is not `3.1`.
    Number(String),
    Text(String),
    List(Vec<Member>),
    Map(Vec<Member>),
}

/// A member of a map, or with no key an item of a list.
pub(super) struct Member {
    pub(super) key: String,
    /// Its offset in the text.
    pub(super) at: usize,
    pub(super) node: Node,
}

/// A key without what hosts and hands disagree on: case, separators and stray spaces.
pub(super) fn plain(key: &str) -> String {
    key.chars()
        .filter(|c| c.is_alphanumeric() || *c == '$')
        .flat_map(char::to_lowercase)
        .collect()
}

impl Member {
    pub(super) fn is(&self, name: &str) -> bool {
        self.key == name || plain(&self.key) == plain(name)
    }

    /// The members of a map. Anything else has none.
    pub(super) fn members(&self) -> &[Self] {
        if let Node::Map(members) = &self.node {
            members
        } else {
            &[]
        }
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Node::List(items) = &self.node {
            items
        } else {
            &[]
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().rfind(|member| member.is(name))
    }

    /// A string, or a number or a boolean as one.
    pub(super) fn text(&self) -> Option<&str> {
        match &self.node {
            Node::Text(text) | Node::Number(text) => Some(text),
            Node::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    pub(super) fn flag(&self) -> Option<bool> {
        match self.text()?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// JSON has no comments, so people write them as members.
    pub(super) fn is_comment(&self) -> bool {
        let key = plain(&self.key);
        self.key.starts_with("//")
            || self.key.starts_with('#')
            || self.key.starts_with(['_', '$'])
                && (key.contains("comment") || self.text().is_some())
    }

    pub(super) fn to_value(&self) -> Value {
        match &self.node {
            Node::Null => Value::Null,
            Node::Bool(flag) => (*flag).into(),
            Node::Number(text) => {
                serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into())
            }
            Node::Text(text) => text.as_str().into(),
            Node::List(items) => items.iter().map(Self::to_value).collect(),
            Node::Map(members) => Value::Object(
                members
                    .iter()
                    .map(|member| (member.key.clone(), member.to_value()))
                    .collect(),
            ),
        }
    }
}
