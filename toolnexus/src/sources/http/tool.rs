//! Builds a tool from a hand-written description of one HTTP request.

use std::sync::Arc;

use hashlink::LinkedHashSet;
use reqwest::header::HeaderName;
use serde_json::{Map, Value, json};

use super::body::{Body, BodySource, HttpBody};
use super::credential::{Credential, Secret};
use super::field::Field;
use super::operation::{Operation, member_names, parse_method};
use super::parameter::{Location, Parameter};
use super::target::{HeaderSettings, Target};
use super::template::Template;
use super::token::{ClientCredentials, TokenSource};
use crate::support::error::Error;
use crate::support::limits::Limits;
use crate::support::vars::Vars;
use crate::tool::{Source, Tool, ToolSpec};

/// The name of the argument that holds a raw or a binary body.
const RAW_BODY_ARGUMENT: &str = "body";

/// A tool that makes one HTTP request.
///
/// It corresponds to an entry of `toolnexus.http` in a config file.
///
/// An argument fills the `{placeholder}` of its name in the URL, or goes to the query if
/// [`query`](Self::query) names it. The other arguments go to the body, or to the query if the
/// method is `GET`, `HEAD` or `DELETE`.
///
/// ```
/// use toolnexus::{HttpTool, ToolSpec, Toolkit};
///
/// let spec = ToolSpec::new("order", "Look up an order.");
/// let order = HttpTool::new(spec, "GET", "https://shop.example/orders/{id}")
///     .header("Authorization", "Bearer ${SHOP_TOKEN}");
/// let builder = Toolkit::builder().http(order);
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpTool {
    spec: ToolSpec,
    method: String,
    url: String,
    headers: HeaderSettings,
    client: Option<ClientCredentials>,
    query: Vec<String>,
    body: Option<HttpBody>,
    pub(crate) vars: Vars,
}

impl HttpTool {
    /// Describes a request with this `method` to `url`.
    ///
    /// The URL may contain variables such as `${HOST}`, and `{placeholders}` anywhere after its
    /// host and port.
    ///
    /// If `spec` has no input schema, it gets one with a string property for each placeholder and
    /// each query argument. If it has no timeout, it gets 30 seconds.
    pub fn new(spec: ToolSpec, method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            spec,
            method: method.into(),
            url: url.into(),
            headers: HeaderSettings::default(),
            client: None,
            query: Vec::new(),
            body: None,
            vars: Vars::default(),
        }
    }

    /// Adds a header to each request. Variables in it are expanded for each call.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.own.push((name.into(), value.into()));
        self
    }

    /// Forwards the header `name` from a caller's HTTP request. By default none is forwarded.
    ///
    /// If the tool has a value of its own for that header, a caller over HTTP who leaves it out is
    /// refused.
    pub fn forward_header(mut self, name: impl Into<String>) -> Self {
        self.headers.forwarded.push(name.into());
        self
    }

    /// Shows the header `name` of a response in the result, after the body.
    pub fn response_header(mut self, name: impl Into<String>) -> Self {
        self.headers.shown.push(name.into());
        self
    }

    /// Sends a bearer token that is fetched for `client`, which must have a token URL.
    pub fn client_credentials(mut self, client: ClientCredentials) -> Self {
        self.client = Some(client);
        self
    }

    /// The names of the headers that this tool needs from a caller's request.
    pub(crate) fn needed_headers(&self) -> Vec<HeaderName> {
        self.headers.needed()
    }

    /// Sends the arguments with these names in the query string.
    pub fn query<T: Into<String>>(mut self, names: impl IntoIterator<Item = T>) -> Self {
        self.query.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets how the body is encoded.
    ///
    /// By default `GET`, `HEAD` and `DELETE` send no body, and other methods send JSON.
    pub fn body(self, body: HttpBody) -> Self {
        Self {
            body: Some(body),
            ..self
        }
    }

    /// Builds the tool with the default limits, so that it can be
    /// [`register`](crate::Toolkit::register)ed at run time.
    ///
    /// # Errors
    ///
    /// Fails if the method is unknown, if the URL, a header or the input schema is invalid, if a
    /// placeholder is in the host or port, or if the schema has no property for a placeholder or a
    /// query argument. It also fails if the tool [forwards a header](Self::forward_header), which
    /// only a tool that is given to a toolkit's builder can do.
    pub fn build(self) -> Result<Arc<dyn Tool>, Error> {
        self.headers.check_none_forwarded().map_err(|cause| {
            Error::setup(format!("the HTTP tool `{}`: {cause}", self.spec.name()))
        })?;
        self.build_with_limits(&Limits::default())
            .map_err(Error::setup)
    }

    /// Builds the tool with the given limits.
    pub(crate) fn build_with_limits(self, limits: &Limits) -> Result<Arc<dyn Tool>, String> {
        let name = self.spec.name().to_owned();
        match self.into_operation(limits) {
            Ok(operation) => Ok(Arc::new(operation)),
            Err(cause) => Err(format!("the HTTP tool `{name}`: {cause}")),
        }
    }

    fn into_operation(self, limits: &Limits) -> Result<Operation, String> {
        let method = parse_method(&self.method)?;
        let encoding = match (self.body, method.as_str()) {
            (Some(encoding), _) => Some(encoding),
            (None, "GET" | "HEAD" | "DELETE") => None,
            (None, _) => Some(HttpBody::Json),
        };

        let (base_url, path) = Template::split_url(&self.url);
        let distinct: LinkedHashSet<&str> = path.placeholders().collect();
        let placeholders: Vec<&str> = distinct.into_iter().collect();
        let schema = self.input_schema(&placeholders, encoding);
        let parameters = self.parameters(&schema, &placeholders, encoding)?;

        if !placeholders.is_empty()
            && let Ok(expanded) = self.vars.expand(&base_url)
            && !extends_past_host(&expanded)
        {
            return Err("a placeholder cannot stand in the host or the port".into());
        }

        let mut credentials = Vec::new();
        if let Some(client) = self.client {
            let source = TokenSource::new(client, Vec::new(), self.vars.clone())?;
            credentials.push(Credential::bearer(Secret::Issued(source.into())));
        }
        let body = encoding.map(|encoding| describe_body(encoding, &schema));
        let target = Target::new(base_url, self.headers, self.vars, limits.message_bytes)?;
        let spec = self
            .spec
            .with_input_schema(schema)
            .with_source(Source::Http);
        let operation = Operation {
            parameters,
            body,
            credentials,
            ..Operation::new(spec, method, Arc::new(target), path)
        };
        operation.validation.compile(&operation.spec)?;
        Ok(operation.with_spread_arguments())
    }

    /// The spec's own schema, or else one derived from the URL and the query arguments.
    fn input_schema(&self, placeholders: &[&str], encoding: Option<HttpBody>) -> Value {
        let schema = self.spec.input_schema();
        let is_default = schema == ToolSpec::new("", "").input_schema();
        if !is_default {
            return schema.clone();
        }

        let mut names = self.url_arguments(placeholders);
        if encoding.is_some_and(HttpBody::is_one_string) {
            names.push(RAW_BODY_ARGUMENT);
        }
        let mut properties: Map<_, _> = names
            .into_iter()
            .map(|name| (name.to_owned(), json!({ "type": "string" })))
            .collect();
        if encoding == Some(HttpBody::Binary) {
            properties[RAW_BODY_ARGUMENT]["description"] = "The bytes to send, in base64.".into();
        }

        json!({
            "properties": properties,
            "required": placeholders,
            "additionalProperties": encoding.is_some_and(|body| !body.is_one_string()),
        })
    }

    /// Makes a parameter of each argument that goes to the path or the query.
    fn parameters(
        &self,
        schema: &Value,
        placeholders: &[&str],
        encoding: Option<HttpBody>,
    ) -> Result<Vec<Parameter>, String> {
        let declared: Vec<&str> = member_names(&schema["properties"]).collect();
        for name in self.url_arguments(placeholders) {
            if !declared.contains(&name) {
                return Err(format!("its schema has no property `{name}`; add one"));
            }
        }

        let mut parameters: Vec<_> = placeholders
            .iter()
            .map(|name| Parameter::new(name, Location::Path))
            .collect();
        for name in declared {
            let fits_in_body = match encoding {
                Some(encoding) => !encoding.is_one_string() || name == RAW_BODY_ARGUMENT,
                None => false,
            };
            let is_named_query = self.query.iter().any(|query| query == name);
            if !placeholders.contains(&name) && (is_named_query || !fits_in_body) {
                parameters.push(Parameter::new(name, Location::Query));
            }
        }
        Ok(parameters)
    }

    /// The names of the placeholders, followed by those given to [`Self::query`].
    fn url_arguments<'a>(&'a self, placeholders: &[&'a str]) -> Vec<&'a str> {
        let mut names = placeholders.to_vec();
        names.extend(self.query.iter().map(String::as_str));
        names
    }
}

fn describe_body(encoding: HttpBody, schema: &Value) -> Body {
    let source = if encoding.is_one_string() {
        BodySource::Argument(RAW_BODY_ARGUMENT.into())
    } else {
        BodySource::RemainingArguments {
            is_omitted_if_empty: false,
        }
    };

    let mut body = Body::new(encoding, source);
    body.nests_with_brackets = true;
    for name in member_names(&schema["properties"]) {
        let property = &schema["properties"][name];
        let content = property.get("items").unwrap_or(property);
        if content["format"] == "binary" {
            let field = Field {
                is_file: true,
                media_type: content["contentMediaType"].as_str().map(str::to_owned),
                ..Field::default()
            };
            body.fields.insert(name.to_owned(), field);
        }
    }
    body
}

/// Whether a URL has begun its path or query, so that nothing appended can change its host or port.
fn extends_past_host(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(_, rest)| rest.contains(['/', '?']))
}

// Only the name is shown, since the URL and headers may hold secrets.
impl std::fmt::Debug for HttpTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HttpTool").field(&self.spec.name()).finish()
    }
}
