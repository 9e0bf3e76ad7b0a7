//! Runs one HTTP operation as a tool: builds the request from the arguments, and converts the
//! response to a result.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, COOKIE, HeaderMap};
use reqwest::{Method, Response};
use serde_json::{Map, Value};
use url::Url;

use super::body::{Body, BodySource};
use super::parameter::{Location, Parameter, RequestParameters};
use super::template::Template;
use crate::support::memory;
use crate::support::messages::{clip, did_you_mean, quoted};
use crate::support::net::client::{self, expand_headers, expand_url};
use crate::support::net::path::path_segment;
use crate::support::trace;
use crate::support::vars::Vars;
use crate::tool::validation::Validation;
use crate::tool::{
    Arguments, Content, Context, ErrorKind, Hint, Output, Tool, ToolError, ToolSpec,
};

pub(in crate::sources) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The length to which the body of an error response is clipped.
const MAX_ERROR_LENGTH: usize = 10_000;

const METHODS: [&str; 8] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY",
];

/// The server of an API, which its operations share.
pub(in crate::sources) struct Target {
    /// The start of each URL, including the host. It may contain variables.
    base_url: String,
    headers: Vec<(String, String)>,
    vars: Vars,
    max_response_bytes: usize,
    /// Built on the first call.
    client: OnceLock<Result<reqwest::Client, String>>,
}

pub(in crate::sources) struct Operation {
    pub(in crate::sources) spec: ToolSpec,
    pub(in crate::sources) validation: Validation,
    pub(in crate::sources) method: Method,
    pub(in crate::sources) target: Arc<Target>,
    pub(in crate::sources) path: Template,
    pub(in crate::sources) parameters: Vec<Parameter>,
    pub(in crate::sources) body: Option<Body>,
    pub(in crate::sources) credentials: Vec<Credential>,
}

/// A secret that each request of an operation carries.
pub(in crate::sources) struct Credential {
    pub(in crate::sources) parameter: Parameter,
    /// The secret as configured. It may contain variables.
    pub(in crate::sources) secret: String,
    /// Turns the secret into the parameter's value, for example by putting `Bearer` before it.
    pub(in crate::sources) encode: fn(&str) -> String,
}

struct RequestParts {
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
}

/// Parses the name of an HTTP method, ignoring case.
pub(in crate::sources) fn parse_method(name: &str) -> Result<Method, String> {
    METHODS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(name))
        .and_then(|known| known.parse().ok())
        .ok_or_else(|| {
            let hint = did_you_mean(name, METHODS);
            format!("{} is no HTTP method{hint}", quoted(name))
        })
}

impl Target {
    /// Fails if the URL or a header is invalid once its variables are expanded.
    pub(in crate::sources) fn new(
        base_url: String,
        headers: Vec<(String, String)>,
        vars: Vars,
        max_response_bytes: usize,
    ) -> Result<Self, String> {
        let url_check = expand_url(&base_url, &vars);
        let headers_check = expand_headers(&headers, &vars);
        url_check.and(headers_check)?;

        Ok(Self {
            base_url,
            headers,
            vars,
            max_response_bytes,
            client: OnceLock::new(),
        })
    }
}

impl Operation {
    /// Creates an operation with no parameters, body or credentials.
    ///
    /// Unless `spec` has its own, it gets the default timeout and the hints that `method` implies.
    pub(in crate::sources) fn new(
        mut spec: ToolSpec,
        method: Method,
        target: Arc<Target>,
        path: Template,
    ) -> Self {
        let hints = [
            (Hint::ReadOnly, method.is_safe()),
            (
                Hint::Idempotent,
                method.is_idempotent() && !method.is_safe(),
            ),
            (Hint::Destructive, method == Method::DELETE),
        ];
        for (hint, is_implied) in hints {
            if is_implied {
                let value = spec.hint(hint).unwrap_or(true);
                spec = spec.with_hint(hint, value);
            }
        }

        let timeout = spec.timeout().unwrap_or(DEFAULT_TIMEOUT);
        Self {
            spec: spec.with_timeout(timeout),
            validation: Validation::default(),
            method,
            target,
            path,
            parameters: Vec::new(),
            body: None,
            credentials: Vec::new(),
        }
    }

    fn build_request(&self, mut arguments: Map<String, Value>) -> Result<RequestParts, ToolError> {
        let vars = &self.target.vars;
        let base_url = vars.expand(&self.target.base_url)?;
        let values = self.take_parameter_values(&mut arguments);
        let mut url = self
            .fill_url(base_url.trim(), &values)
            .map_err(ToolError::invalid_arguments)?;

        let mut parameters = RequestParameters::default();
        if let Some(query) = url.query() {
            parameters.query.push(query.to_owned());
        }
        for (parameter, value) in &values {
            parameters
                .add(parameter, value)
                .map_err(|cause| ToolError::invalid_arguments(format!("argument {cause}")))?;
        }
        for credential in &self.credentials {
            credential.add_to(&mut parameters, vars)?;
        }

        let RequestParameters {
            mut query,
            cookies,
            mut headers,
        } = parameters;
        query.retain(|pair| !pair.is_empty());
        let query = (!query.is_empty()).then(|| query.join("&"));
        url.set_query(query.as_deref());
        if !cookies.is_empty() {
            headers.insert(COOKIE, cookies.join("; ").try_into()?);
        }

        self.reject_unknown_arguments(&arguments)?;
        let body = self.encode_body(arguments);
        if body.is_some()
            && let Some(Body { media_type, .. }) = &self.body
        {
            headers.insert(CONTENT_TYPE, media_type.try_into()?);
        }

        // These come last, so that they replace any header that an argument has set.
        trace::add_headers(&mut headers);
        trace::add_hop(&mut headers);
        headers.extend(expand_headers(&self.target.headers, vars)?);
        Ok(RequestParts { url, headers, body })
    }

    /// Removes the parameters' values from `arguments`. A null counts as absent.
    fn take_parameter_values(
        &self,
        arguments: &mut Map<String, Value>,
    ) -> Vec<(&Parameter, Value)> {
        let mut values = Vec::new();
        for parameter in &self.parameters {
            match arguments.shift_remove(&parameter.argument) {
                None | Some(Value::Null) => {}
                Some(value) if parameter.is_json => {
                    values.push((parameter, value.to_string().into()));
                }
                Some(value) => values.push((parameter, value)),
            }
        }
        values
    }

    /// Fills in the placeholders, and checks that the URL still has the origin of `base_url`.
    fn fill_url(&self, base_url: &str, values: &[(&Parameter, Value)]) -> Result<Url, String> {
        let value_of = |name: &str| {
            values
                .iter()
                .find(|(parameter, _)| {
                    parameter.location == Location::Path && parameter.name == name
                })
                .map(|(parameter, value)| parameter.serialize(value))
                .ok_or_else(|| format!("missing argument `{name}`"))
        };
        let filled = self
            .path
            .fill(base_url.to_owned(), &self.target.vars, value_of)?;

        match (Url::parse(&filled), Url::parse(base_url)) {
            (Ok(url), Ok(base)) if url.origin() == base.origin() => Ok(url),
            _ => Err("an argument cannot change the host".into()),
        }
    }

    /// Fails on an argument that the schema does not name, unless the schema has
    /// `additionalProperties` and the body can carry them.
    fn reject_unknown_arguments(&self, arguments: &Map<String, Value>) -> Result<(), ToolError> {
        let schema = self.spec.input_schema();
        let body_takes_the_rest = self
            .body
            .as_ref()
            .is_some_and(|body| matches!(body.source, BodySource::RemainingArguments));
        let allows_additional = schema
            .get("additionalProperties")
            .is_some_and(|additional| additional != false);
        if body_takes_the_rest && allows_additional {
            return Ok(());
        }

        let properties = &schema["properties"];
        let Some(unknown) = arguments.keys().find(|name| properties.get(name).is_none()) else {
            return Ok(());
        };
        let hint = did_you_mean(unknown, member_names(properties));
        let message = format!("unknown argument {}{hint}", quoted(unknown));
        Err(ToolError::invalid_arguments(message))
    }

    /// Encodes the body from the arguments that are not parameters.
    fn encode_body(&self, mut arguments: Map<String, Value>) -> Option<String> {
        let body = self.body.as_ref()?;
        let value = match &body.source {
            BodySource::RemainingArguments => Value::Object(arguments),
            BodySource::Argument(name) => arguments.shift_remove(name)?,
        };
        Some(body.encoding.encode(&value))
    }

    async fn read_response(&self, response: Response) -> Result<Output, ToolError> {
        let status = response.status();
        let media_type = client::media_type(&response);
        let body = client::read_body(response, self.target.max_response_bytes).await?;

        if !status.is_success() {
            let text = self.target.vars.redact(&String::from_utf8_lossy(&body));
            let text = clip(&text, MAX_ERROR_LENGTH);
            return Err(format!("HTTP {}: {text}", status.as_u16()).into());
        }
        if body.is_empty() {
            return Ok(format!("HTTP {}", status.as_u16()).into());
        }

        // Only an object becomes structured content, so nothing else is worth parsing.
        if body.trim_ascii_start().starts_with(b"{") {
            memory::hold_json(&body).await?;
            if let Ok(object) = serde_json::from_slice(&body) {
                return Ok(Output::from_value(object));
            }
        }
        Ok(Content::of_bytes("response:body", body, &media_type).into())
    }
}

impl Credential {
    fn add_to(&self, parameters: &mut RequestParameters, vars: &Vars) -> Result<(), ToolError> {
        // A server may echo the secret in any of these forms, so each is marked for redaction.
        let secret = vars.record_secret(vars.expand(&self.secret)?.trim().to_owned());
        let value = vars.record_secret((self.encode)(&secret));
        vars.record_secret(path_segment(&value));

        // A server expects a session cookie exactly as it issued it, so that is not percent-encoded
        // unless it would break the header.
        let Parameter { name, location, .. } = &self.parameter;
        if *location == Location::Cookie && !value.contains([';', ' ']) {
            parameters.cookies.push(format!("{name}={value}"));
        } else {
            parameters.add(&self.parameter, &value.into())?;
        }
        Ok(())
    }
}

#[async_trait]
impl Tool for Operation {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, _: Context) -> Result<Output, ToolError> {
        let Value::Object(arguments) = self.validation.check(&self.spec, arguments)?.into_value()
        else {
            return Err("the arguments are no object".into());
        };
        let target = &self.target;
        let headers = target.headers.iter().map(|(_, value)| value);
        let secrets = self.credentials.iter().map(|credential| &credential.secret);
        target
            .vars
            .refresh(headers.chain(secrets).chain([&target.base_url]))
            .await;
        let RequestParts { url, headers, body } = self.build_request(arguments)?;

        let client = target.client.get_or_init(|| client::client_for(&url));
        let mut request = client
            .clone()?
            .request(self.method.clone(), url)
            .headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }

        let response = request.send().await.map_err(|error| {
            let cause = target.vars.redact(&client::describe(error));
            ToolError::of(ErrorKind::Unavailable, cause)
        })?;
        self.read_response(response).await
    }
}

/// The names of an object's members. Any other value has none.
pub(in crate::sources) fn member_names(object: &Value) -> impl Iterator<Item = &str> {
    object
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys().map(String::as_str))
}
