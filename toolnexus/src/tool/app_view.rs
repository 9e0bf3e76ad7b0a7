//! MCP Apps: the HTML view that a host shows for a tool's result, and who may call the tool.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::ToolSpec;
use crate::support::json::object_at;
use crate::support::names::to_strings;

/// The name of the extension.
pub(crate) const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
pub(crate) const VIEW_MIME_TYPE: &str = "text/html;profile=mcp-app";
pub(crate) const VIEW_SCHEME: &str = "ui://";

/// The key under which early hosts look for the view in a tool's `_meta`.
const OLD_VIEW_KEY: &str = "ui/resourceUri";

/// The key in `_meta` under which a gateway tells the next one the name that a view has for a tool.
const BARE_NAME_KEY: &str = "toolnexus/bareName";

/// An HTML page that a host shows for a tool's result, in a sandboxed frame.
///
/// By default the page can load nothing and connect to nothing, so it must hold its own scripts and
/// styles. The argument `ui` of [`#[tool]`](macro@crate::tool) makes one from a file.
///
/// ```
/// use toolnexus::ToolSpec;
/// use toolnexus::mcp::AppView;
///
/// let view = AppView::new("<!doctype html><title>Map</title>")
///     .resource_domains(["https://tiles.example"]);
/// let spec = ToolSpec::new("map", "Show a place.").with_view(view);
/// ```
#[derive(Clone, PartialEq)]
#[must_use]
pub struct AppView {
    pub(crate) html: Arc<str>,
    /// The member `ui` of the resource's `_meta`.
    pub(crate) settings: Map<String, Value>,
}

/// A feature of the browser that an [`AppView`] asks for. A host may refuse it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// The camera.
    Camera,
    /// The microphone.
    Microphone,
    /// The user's location.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

/// Whom a tool is meant for: a model, the views of its server, or both.
///
/// This keeps a tool out of a model's sight. It is no access rule, since a server cannot tell
/// whether a client's call comes from a view.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// Models and views may call it.
    #[default]
    Both,
    /// Only models may call it.
    Model,
    /// Only views may call it, as with the action behind a button.
    App,
}

impl AppView {
    /// Creates a view from a whole HTML document.
    pub fn new(html: impl AsRef<str>) -> Self {
        Self {
            html: html.as_ref().trim_start_matches('\u{feff}').into(),
            settings: Map::new(),
        }
    }

    /// Sets the origins that the page may reach with `fetch` and WebSockets.
    pub fn connect_domains<T: Into<String>>(self, origins: impl IntoIterator<Item = T>) -> Self {
        self.allow("connectDomains", origins)
    }

    /// Sets the origins from which the page may load scripts, styles, images, fonts and media.
    pub fn resource_domains<T: Into<String>>(self, origins: impl IntoIterator<Item = T>) -> Self {
        self.allow("resourceDomains", origins)
    }

    /// Sets the origins that the page may show in frames of its own.
    pub fn frame_domains<T: Into<String>>(self, origins: impl IntoIterator<Item = T>) -> Self {
        self.allow("frameDomains", origins)
    }

    /// Sets the origins that the page's `<base>` may name.
    pub fn base_uri_domains<T: Into<String>>(self, origins: impl IntoIterator<Item = T>) -> Self {
        self.allow("baseUriDomains", origins)
    }

    fn allow<T: Into<String>>(mut self, key: &str, origins: impl IntoIterator<Item = T>) -> Self {
        object_at(&mut self.settings, "csp").insert(key.into(), to_strings(origins).into());
        self
    }

    /// Asks for a feature of the browser.
    pub fn permission(mut self, permission: Permission) -> Self {
        let key = match permission {
            Permission::Camera => "camera",
            Permission::Microphone => "microphone",
            Permission::Geolocation => "geolocation",
            Permission::ClipboardWrite => "clipboardWrite",
        };
        object_at(&mut self.settings, "permissions").insert(key.into(), json!({}));
        self
    }

    /// Asks for a stable origin for the page. Each host has its own format for it.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.settings.insert("domain".into(), domain.into().into());
        self
    }

    /// Says whether the host should draw a border around the page. By default the host decides.
    pub fn prefers_border(mut self, has_border: bool) -> Self {
        self.settings
            .insert("prefersBorder".into(), has_border.into());
        self
    }
}

// The page is left out, since it may be megabytes long.
impl std::fmt::Debug for AppView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AppView")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

impl ToolSpec {
    /// Attaches a view, which MCP clients read as the resource `ui://{name}/view.html`.
    #[must_use]
    pub fn with_view(mut self, view: AppView) -> Self {
        self.set_view_uri(&format!("{VIEW_SCHEME}{}/view.html", self.name()));
        self.view = Some(view);
        self
    }

    /// Sets whom the tool is meant for. The default is both models and views.
    #[must_use]
    pub fn with_visibility(mut self, visibility: Visibility) -> Self {
        let audiences = match visibility {
            Visibility::Both => json!(["model", "app"]),
            Visibility::Model => json!(["model"]),
            Visibility::App => json!(["app"]),
        };
        object_at(self.meta_mut(), "ui").insert("visibility".into(), audiences);
        self
    }

    /// Returns whom the tool is meant for. Do not offer a tool with [`Visibility::App`] to a model.
    pub fn visibility(&self) -> Visibility {
        if !self.is_for("model") {
            Visibility::App
        } else if self.is_for("app") {
            Visibility::Both
        } else {
            Visibility::Model
        }
    }

    pub(crate) fn is_for_models(&self) -> bool {
        self.visibility() != Visibility::App
    }

    fn is_for(&self, audience: &str) -> bool {
        let audiences = self.meta("ui").and_then(|ui| ui["visibility"].as_array());
        audiences.is_none_or(|audiences| audiences.iter().any(|listed| listed == audience))
    }

    /// Returns the URI of the tool's view, if it has one.
    pub(crate) fn view_uri(&self) -> Option<&str> {
        let current = self.meta("ui").and_then(|ui| ui["resourceUri"].as_str());
        let uri = current.or_else(|| self.meta(OLD_VIEW_KEY)?.as_str())?;
        uri.starts_with(VIEW_SCHEME).then_some(uri)
    }

    /// Returns the name by which the views of an MCP server call this tool of that server.
    pub(crate) fn bare_name(&self) -> Option<&str> {
        let remote_name = self.remote_name.as_deref()?;
        let passed_on = self.meta(BARE_NAME_KEY).and_then(Value::as_str);
        passed_on.or(Some(remote_name))
    }

    #[cfg(feature = "client")]
    pub(crate) fn publish_bare_name(&mut self) {
        let name = Value::from(self.bare_name());
        self.meta_mut().insert(BARE_NAME_KEY.into(), name);
    }

    pub(crate) fn set_view_uri(&mut self, uri: &str) {
        let meta = self.meta_mut();
        object_at(meta, "ui").insert("resourceUri".into(), uri.into());
        meta.insert(OLD_VIEW_KEY.into(), uri.into());
    }
}
