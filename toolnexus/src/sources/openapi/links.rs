//! Finds the references in a file: rewrites them to be independent of that file, and tells those
//! that an import needs from those that it does not.

use std::collections::HashMap;

use serde_json::{Map, Value};
use url::Url;

use super::references::{items, members, pointer_token};

/// Gives each address the name by which the files of one document know it.
pub(super) struct Names {
    document: Url,
    /// The address for each name that has been given.
    pub(super) urls: HashMap<String, Url>,
}

impl Names {
    pub(super) fn new(document: Url) -> Self {
        Self {
            document,
            urls: HashMap::new(),
        }
    }

    /// Rewrites `reference`, which stands in the file at `base`, to the form `name#fragment`.
    fn absolute(&mut self, base: &Url, reference: &str) -> String {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let Ok(url) = base.join(address) else {
            return format!("{address}#{fragment}");
        };

        // A name is put in messages, so it has neither the user nor the password of a URL.
        let name = self.document.make_relative(&url).unwrap_or_else(|| {
            let mut shown = url.clone();
            let _ = shown.set_username("");
            let _ = shown.set_password(None);
            shown.into()
        });
        let absolute = format!("{name}#{fragment}");
        self.urls.entry(name).or_insert(url);
        absolute
    }
}

/// Rewrites the references of one file.
pub(super) struct Rewriter<'a> {
    pub(super) names: &'a mut Names,
    /// Receives the place of each schema that has an `$id` or an `$anchor`.
    pub(super) aliases: &'a mut HashMap<String, String>,
    pub(super) name: &'a str,
    pub(super) url: &'a Url,
}

impl Rewriter<'_> {
    pub(super) fn rewrite(&mut self, content: &mut Value) {
        let mut place = format!("{}#", self.name);
        self.visit(content, &mut place, None);
    }

    /// Rewrites `node`, to which `place` is the reference. `owner` is the place of the nearest
    /// schema around it that has `$defs`.
    fn visit(&mut self, node: &mut Value, place: &mut String, owner: Option<&str>) {
        let length = place.len();
        match node {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    place.extend(["/", &index.to_string()]);
                    self.visit(item, place, owner);
                    place.truncate(length);
                }
            }
            Value::Object(members) => {
                let here = members.contains_key("$defs").then(|| place.clone());
                let owner = here.as_deref().or(owner);
                self.note_aliases(members, place);
                if let Some(Value::String(reference)) = members.get_mut("$ref") {
                    *reference = self.absolute(reference.trim(), owner);
                }
                for (key, member) in members {
                    if member.is_object() || member.is_array() {
                        let key = pointer_token(key);
                        place.extend(["/", &key.replace('%', "%25")]);
                        self.visit(member, place, owner);
                        place.truncate(length);
                    }
                }
            }
            _ => {}
        }
    }

    fn absolute(&mut self, reference: &str, owner: Option<&str>) -> String {
        match (reference.strip_prefix('#'), owner) {
            // Generators paste a whole JSON Schema into a document, with references to its `$defs`.
            (Some(pointer), Some(owner)) if pointer.starts_with("/$defs/") => {
                format!("{owner}{pointer}")
            }
            (Some(_), _) => format!("{}{reference}", self.name),
            (None, _) => self.names.absolute(self.url, reference),
        }
    }

    fn note_aliases(&mut self, schema: &Map<String, Value>, place: &str) {
        if let Some(Value::String(id)) = schema.get("$id") {
            let alias = self.absolute(id, None);
            self.aliases.entry(alias).or_insert(place.to_owned());
        }
        if let Some(Value::String(anchor)) = schema.get("$anchor") {
            let alias = format!("{}#{anchor}", self.name);
            self.aliases.entry(alias).or_insert(place.to_owned());
        }
    }
}

/// What kind of thing a value in a document is, as far as that decides which parts of it are
/// needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// An object whose keys are OpenAPI's own, or a list of those.
    Keywords,
    /// An object whose keys the author has chosen, such as `properties`.
    Named,
    Responses,
    Response,
    /// An object of which only the keys are read.
    Keys,
}

/// The members whose content is never read, so that the files which they name are not either.
const UNREAD: [&str; 11] = [
    "example",
    "examples",
    "default",
    "enum",
    "const",
    "description",
    "externalDocs",
    "callbacks",
    "not",
    "$defs",
    "definitions",
];

/// Adds the references in `node` that an import will follow, each with the kind of its target.
pub(super) fn add_needed(node: &Value, kind: Kind, needed: &mut Vec<(String, Kind)>) {
    if let Some(reference) = node["$ref"].as_str() {
        needed.push((reference.to_owned(), kind));
    }
    for item in items(node) {
        add_needed(item, kind, needed);
    }
    for (key, member) in members(node) {
        let kind = match (kind, key.as_str()) {
            (Kind::Named, _) => Kind::Keywords,
            (Kind::Responses, _) => Kind::Response,
            (Kind::Response, "headers" | "content") => Kind::Keys,
            (Kind::Response | Kind::Keys, _) => continue,
            (Kind::Keywords, "responses") => Kind::Responses,
            (Kind::Keywords, "properties" | "patternProperties" | "content" | "encoding") => {
                Kind::Named
            }
            (Kind::Keywords, key) if key.starts_with("x-") || UNREAD.contains(&key) => continue,
            (Kind::Keywords, _) => Kind::Keywords,
        };
        add_needed(member, kind, needed);
    }
}
