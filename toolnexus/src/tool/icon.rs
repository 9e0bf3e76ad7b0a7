//! The icon that a client shows for a tool, a resource or a prompt.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::support::json::to_value;
use crate::support::names::to_strings;

/// An image that a client may show beside a tool, a resource or a prompt.
///
/// ```
/// use toolnexus::ToolSpec;
/// use toolnexus::mcp::{Icon, Theme};
///
/// let icon = Icon::new("https://example.com/moon.png").sizes(["48x48"]).theme(Theme::Dark);
/// let spec = ToolSpec::new("forecast", "Tomorrow's weather.").with_icon(icon);
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Icon {
    src: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sizes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    theme: Option<Theme>,
}

/// The background for which an [`Icon`] is drawn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Theme {
    /// A light background.
    Light,
    /// A dark background.
    Dark,
}

impl Icon {
    /// Creates an icon that clients load from an `https:` or a `data:` URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            src: url.into(),
            mime_type: None,
            sizes: Vec::new(),
            theme: None,
        }
    }

    /// Creates an icon from the bytes of an image. They are sent with each listing, so keep it
    /// small.
    pub fn embedded(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        let data = BASE64_STANDARD.encode(bytes);
        Self::new(format!("data:{mime_type};base64,{data}")).mime_type(mime_type)
    }

    /// Sets the media type, such as `image/png`.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self {
            mime_type: Some(mime_type.into()),
            ..self
        }
    }

    /// Sets the sizes at which it can be shown, such as `48x48`, or `any` for a vector image.
    pub fn sizes<T: Into<String>>(self, sizes: impl IntoIterator<Item = T>) -> Self {
        Self {
            sizes: to_strings(sizes),
            ..self
        }
    }

    /// Sets the background for which it is drawn. By default it suits any.
    pub fn theme(self, theme: Theme) -> Self {
        Self {
            theme: Some(theme),
            ..self
        }
    }

    /// Appends the icon to the `icons` of an MCP definition.
    pub(crate) fn add_to(&self, definition: &mut Map<String, Value>) {
        match definition.get_mut("icons") {
            Some(Value::Array(icons)) => icons.push(to_value(self)),
            _ => drop(definition.insert("icons".into(), to_value(&[self]))),
        }
    }
}
