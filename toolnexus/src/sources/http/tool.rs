//! An HTTP request that is described by hand, as a tool.

use std::sync::Arc;

use serde_json::{Map, json};

use super::body::{self, BodyFrom, HttpBody};
use super::operation::{self, Operation, Target};
use super::parameter::{Parameter, Place};
use super::template::Template;
use crate::support::error::Error;
use crate::support::limits::Limits;
use crate::support::vars::Vars;
use crate::tool::{Source, Tool, ToolSpec};

/// A tool that makes one HTTP request. In a config file these stand under `toolnexus.http`.
///
/// An argument fills the `{placeholder}` of its name, or goes to the query if
/// [`query`](Self::query) names it. The others go to the body, or to the query if the method is
/// `GET`, `HEAD` or `DELETE`.
///
/// ```
/// use toolnexus::{HttpTool, ToolSpec, Toolkit};
///
/// let spec = ToolSpec::new("order", "Look up an order.");
/// let order = HttpTool::new(spec, "GET", "https://shop.example/orders/{id}").header("Authorization", "Bearer ${SHOP_TOKEN}");
/// let builder = Toolkit::builder().http(order);
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpTool {
    spec: ToolSpec,
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    query: Vec<String>,
    body: Option<HttpBody>,
    pub(crate) vars: Vars,
}

impl HttpTool {
    /// A request to `url`, which may hold variables, and placeholders after its host.
    ///
    /// A `spec` with no schema gets one with a string for each placeholder and query name. One with
    /// no timeout gets 30 seconds.
    pub fn new(spec: ToolSpec, method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            spec,
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            query: Vec::new(),
            body: None,
            vars: Vars::default(),
        }
    }

    /// Adds a header. Variables in it are expanded for each call.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Names arguments that go to the query.
    pub fn query<T: Into<String>>(mut self, names: impl IntoIterator<Item = T>) -> Self {
        self.query.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets the form of the body. By default it is JSON.
    pub fn body(self, body: HttpBody) -> Self {
        Self {
            body: Some(body),
            ..self
        }
    }

    /// The tool itself, to [`register`](crate::Toolkit::register) at run time.
    pub fn build(self) -> Result<Arc<dyn Tool>, Error> {
        self.within(&Limits::default()).map_err(Error::setup)
    }

    pub(crate) fn within(self, limits: &Limits) -> Result<Arc<dyn Tool>, String> {
        let name = self.spec.name().to_owned();
        Ok(Arc::new(self.operation(limits).map_err(|cause| {
            format!("the HTTP tool `{name}`: {cause}")
        })?))
    }

    fn operation(self, limits: &Limits) -> Result<Operation, String> {
        let method = operation::method(&self.method)?;
        let (base, path) = Template::split(&self.url);
        let body =
            self.body.or(Some(HttpBody::Json)
                .filter(|_| !matches!(method.as_str(), "GET" | "HEAD" | "DELETE")));
        let in_url = Vec::from_iter(
            path.placeholders()
                .map(str::to_owned)
                .collect::<hashlink::LinkedHashSet<_>>(),
        );
        let mut schema = self.spec.input_schema().clone();
        if schema == *ToolSpec::new("", "").input_schema() {
            let raw = (body == Some(HttpBody::Raw)).then(|| "body".to_owned());
            let names = in_url.iter().chain(&self.query).chain(&raw);
            let properties: Map<_, _> = names
                .map(|name| (name.clone(), json!({ "type": "string" })))
                .collect();
            let is_open = matches!(body, Some(HttpBody::Json | HttpBody::Form));
            schema = json!({ "properties": properties, "required": in_url, "additionalProperties": is_open });
        }
        let declared: Vec<_> = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .cloned()
            .collect();
        if let Some(missing) = in_url
            .iter()
            .chain(&self.query)
            .find(|name| !declared.contains(name))
        {
            return Err(format!("its schema has no property `{missing}`; add one"));
        }
        let to_query = |name: &&String| {
            !in_url.contains(name)
                && (self.query.contains(name)
                    || !matches!(body, Some(HttpBody::Json | HttpBody::Form))
                        && (body.is_none() || *name != "body"))
        };
        let parameters = in_url
            .iter()
            .map(|name| Parameter::new(name, Place::Path))
            .chain(
                declared
                    .iter()
                    .filter(to_query)
                    .map(|name| Parameter::new(name, Place::Query)),
            );
        let host_is_whole = |base: String| {
            base.split_once("://")
                .is_some_and(|(_, rest)| rest.contains(['/', '?']))
        };
        if !in_url.is_empty()
            && self
                .vars
                .expand(&base)
                .is_ok_and(|base| !host_is_whole(base))
        {
            return Err("a placeholder cannot stand in the host or the port".into());
        }
        let target = Target::new(base, self.headers, self.vars, limits.message_bytes)?;
        let operation = Operation {
            parameters: parameters.collect(),
            body: body.map(|kind| {
                (
                    kind,
                    if kind == HttpBody::Raw {
                        BodyFrom::Argument("body".into())
                    } else {
                        BodyFrom::Rest
                    },
                    body::media_type(kind).to_owned(),
                )
            }),
            ..Operation::new(
                self.spec
                    .with_input_schema(schema)
                    .with_source(Source::Http),
                method,
                target.into(),
                path,
            )
        };
        operation.validation.compile(&operation.spec)?;
        Ok(operation)
    }
}

// Its URL and headers may hold secrets.
impl std::fmt::Debug for HttpTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HttpTool").field(&self.spec.name()).finish()
    }
}
