//! The forms of an agent card over which signatures are made (section 8.4.1 of the specification).
//!
//! The specification signs the card as the protocol's schema has it: with no member that holds its
//! default, unless that member is required or declared `optional`. Implementations differ in two
//! points. Some sign the members that the schema lacks, such as those of A2A 0.3, and others drop
//! them. The official Python SDK also drops each empty value, even a required one. A signature
//! over one form does not verify against another, so a card is signed in each, and a signature over
//! any of them is accepted.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::{Map, Value};

/// What a signature covers of a card. It never covers `signatures`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// The members of the schema, by the specification's rules.
    Specified,
    /// Those, and the members that the schema lacks.
    WithUnknown,
    /// The members of the schema that are not empty.
    WithoutEmpty,
    /// The card just as it was sent.
    Verbatim,
}

impl Form {
    /// The forms in which our cards are signed.
    pub(crate) const SIGNED: [Self; 3] = [Self::Specified, Self::WithoutEmpty, Self::WithUnknown];
    /// The forms that are accepted of a peer, from the one that covers most.
    pub(crate) const ACCEPTED: [Self; 4] = [
        Self::Verbatim,
        Self::WithUnknown,
        Self::Specified,
        Self::WithoutEmpty,
    ];

    /// Returns what this form has of `card`.
    pub(crate) fn of(self, card: &Value) -> Value {
        let mut card = card.clone();
        if let Some(members) = card.as_object_mut() {
            members.shift_remove("signatures");
        }
        if self != Self::Verbatim {
            reduce(&mut card, Shape::Message(CARD), self);
        }
        if self == Self::WithoutEmpty {
            remove_empty(&mut card);
        }
        card
    }
}

/// Returns the payload of a signature over `content`: its canonical JSON (RFC 8785) in base64url.
pub(crate) fn payload(content: &Value) -> Option<String> {
    let json = serde_json_canonicalizer::to_vec(content).ok()?;
    Some(BASE64_URL_SAFE_NO_PAD.encode(json))
}

/// The fields of a message of the schema.
type Fields = &'static [(&'static str, Presence, Shape)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    /// The field is required, is `optional` or is a message, so it stays even with its default.
    Kept,
    /// The field is left out if it has its default.
    Implicit,
}

#[derive(Clone, Copy)]
enum Shape {
    /// A value with no fields of the schema in it.
    Plain,
    Message(Fields),
    List(Fields),
    Map(Fields),
}

use Presence::{Implicit, Kept};
use Shape::{List, Message, Plain};

const CARD: Fields = &[
    ("name", Kept, Plain),
    ("description", Kept, Plain),
    ("supportedInterfaces", Kept, List(INTERFACE)),
    ("provider", Kept, Message(PROVIDER)),
    ("version", Kept, Plain),
    ("documentationUrl", Kept, Plain),
    ("capabilities", Kept, Message(CAPABILITIES)),
    ("securitySchemes", Implicit, Shape::Map(SCHEME)),
    ("securityRequirements", Implicit, List(REQUIREMENT)),
    ("defaultInputModes", Kept, Plain),
    ("defaultOutputModes", Kept, Plain),
    ("skills", Kept, List(SKILL)),
    ("iconUrl", Kept, Plain),
];
const INTERFACE: Fields = &[
    ("url", Kept, Plain),
    ("protocolBinding", Kept, Plain),
    ("tenant", Implicit, Plain),
    ("protocolVersion", Kept, Plain),
];
const PROVIDER: Fields = &[("url", Kept, Plain), ("organization", Kept, Plain)];
const CAPABILITIES: Fields = &[
    ("streaming", Kept, Plain),
    ("pushNotifications", Kept, Plain),
    ("extensions", Implicit, List(EXTENSION)),
    ("extendedAgentCard", Kept, Plain),
];
const EXTENSION: Fields = &[
    ("uri", Implicit, Plain),
    ("description", Implicit, Plain),
    ("required", Implicit, Plain),
    ("params", Kept, Plain),
];
const SKILL: Fields = &[
    ("id", Kept, Plain),
    ("name", Kept, Plain),
    ("description", Kept, Plain),
    ("tags", Kept, Plain),
    ("examples", Implicit, Plain),
    ("inputModes", Implicit, Plain),
    ("outputModes", Implicit, Plain),
    ("securityRequirements", Implicit, List(REQUIREMENT)),
];
const REQUIREMENT: Fields = &[("schemes", Implicit, Shape::Map(SCOPES))];
const SCOPES: Fields = &[("list", Implicit, Plain)];
const SCHEME: Fields = &[
    ("apiKeySecurityScheme", Kept, Message(API_KEY)),
    ("httpAuthSecurityScheme", Kept, Message(HTTP_AUTH)),
    ("oauth2SecurityScheme", Kept, Message(OAUTH)),
    ("openIdConnectSecurityScheme", Kept, Message(OPEN_ID)),
    ("mtlsSecurityScheme", Kept, Message(MUTUAL_TLS)),
];
const API_KEY: Fields = &[
    ("description", Implicit, Plain),
    ("location", Kept, Plain),
    ("name", Kept, Plain),
];
const HTTP_AUTH: Fields = &[
    ("description", Implicit, Plain),
    ("scheme", Kept, Plain),
    ("bearerFormat", Implicit, Plain),
];
const OAUTH: Fields = &[
    ("description", Implicit, Plain),
    ("flows", Kept, Message(FLOWS)),
    ("oauth2MetadataUrl", Implicit, Plain),
];
const OPEN_ID: Fields = &[
    ("description", Implicit, Plain),
    ("openIdConnectUrl", Kept, Plain),
];
const MUTUAL_TLS: Fields = &[("description", Implicit, Plain)];
const FLOWS: Fields = &[
    ("authorizationCode", Kept, Message(FLOW)),
    ("clientCredentials", Kept, Message(FLOW)),
    ("deviceCode", Kept, Message(FLOW)),
    ("implicit", Kept, Message(DEPRECATED_FLOW)),
    ("password", Kept, Message(DEPRECATED_FLOW)),
];
/// The fields of three flows together. Those that several of them have follow the same rule.
const FLOW: Fields = &[
    ("authorizationUrl", Kept, Plain),
    ("deviceAuthorizationUrl", Kept, Plain),
    ("tokenUrl", Kept, Plain),
    ("refreshUrl", Implicit, Plain),
    ("scopes", Kept, Plain),
    ("pkceRequired", Implicit, Plain),
];
const DEPRECATED_FLOW: Fields = &[
    ("authorizationUrl", Implicit, Plain),
    ("tokenUrl", Implicit, Plain),
    ("refreshUrl", Implicit, Plain),
    ("scopes", Implicit, Plain),
];

/// Removes from `value` the members that `form` leaves out.
fn reduce(value: &mut Value, shape: Shape, form: Form) {
    match (shape, value) {
        (Message(fields), Value::Object(members)) => reduce_message(members, fields, form),
        (List(fields), Value::Array(items)) => {
            for item in items {
                reduce(item, Message(fields), form);
            }
        }
        (Shape::Map(fields), Value::Object(members)) => {
            for member in members.values_mut() {
                reduce(member, Message(fields), form);
            }
        }
        _ => {}
    }
}

fn reduce_message(members: &mut Map<String, Value>, fields: Fields, form: Form) {
    members.retain(|name, value| {
        let Some(&(_, presence, shape)) = fields.iter().find(|(known, ..)| known == name) else {
            return form == Form::WithUnknown;
        };
        reduce(value, shape, form);
        let has_default = *value == false || is_empty(value);
        !value.is_null() && (presence == Kept || !has_default)
    });
}

/// Removes each value that is empty, or becomes so, at any depth.
fn remove_empty(value: &mut Value) {
    let keeps_content = |inner: &mut Value| {
        remove_empty(inner);
        !is_empty(inner)
    };
    match value {
        Value::Array(items) => items.retain_mut(keeps_content),
        Value::Object(members) => members.retain(|_, member| keeps_content(member)),
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
