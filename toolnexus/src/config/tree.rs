//! A parsed config file. Unlike a JSON value, it keeps positions and duplicate keys.

use serde_json::Value;

/// A value in the file.
pub(super) enum Node {
    Null,
    Bool(bool),
    /// A number as it was written, because the argument `3.10` is not the same as `3.1`.
    Number(String),
    Text(String),
    List(Vec<Member>),
    Map(Vec<Member>),
}

/// A value with its key and its position.
pub(super) struct Member {
    /// The key is empty for an item of a list, and for the root.
    pub(super) key: String,
    /// The byte offset in the file's text at which the member starts.
    pub(super) offset: usize,
    pub(super) node: Node,
}

/// Strips from a key what hosts and people disagree on: case, separators and stray spaces.
pub(super) fn normalize(key: &str) -> String {
    key.chars()
        .filter(|c| c.is_alphanumeric() || *c == '$')
        .flat_map(char::to_lowercase)
        .collect()
}

impl Member {
    /// Whether the key is `name`, once both are [normalized](normalize).
    pub(super) fn is(&self, name: &str) -> bool {
        self.key == name || normalize(&self.key) == normalize(name)
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.node, Node::Map(_))
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.node, Node::Null)
    }

    /// The members of a map. Any other value has none.
    pub(super) fn members(&self) -> &[Self] {
        match &self.node {
            Node::Map(members) => members,
            _ => &[],
        }
    }

    /// The items of a list. Any other value has none.
    pub(super) fn items(&self) -> &[Self] {
        match &self.node {
            Node::List(items) => items,
            _ => &[],
        }
    }

    /// The last member of this map whose key [is](Self::is) `name`.
    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().rfind(|member| member.is(name))
    }

    /// Whether this map has a member called `name`.
    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether this map has a member with one of `names`.
    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// The text of a string, a number or a boolean.
    pub(super) fn text(&self) -> Option<&str> {
        match &self.node {
            Node::Text(text) | Node::Number(text) => Some(text),
            Node::Bool(true) => Some("true"),
            Node::Bool(false) => Some("false"),
            _ => None,
        }
    }

    /// The value as a boolean, in any of the usual spellings.
    pub(super) fn flag(&self) -> Option<bool> {
        match self.text()?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// Whether the value turns a block off by being `false` or `null`.
    pub(super) fn is_off(&self) -> bool {
        self.flag() == Some(false) || self.is_null()
    }

    /// Whether the member stands in for a comment, which plain JSON does not have.
    pub(super) fn is_comment(&self) -> bool {
        if self.is_slash_comment() || self.key.starts_with('#') {
            return true;
        }
        self.key.starts_with(['_', '$'])
            && (normalize(&self.key).contains("comment") || self.text().is_some())
    }

    /// Whether the key starts with `//`. Where a key such as `_NAME` could be real, this is the
    /// only form of comment.
    pub(super) fn is_slash_comment(&self) -> bool {
        self.key.starts_with("//")
    }

    /// Converts the value to JSON. Of duplicate keys, the last one wins.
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
