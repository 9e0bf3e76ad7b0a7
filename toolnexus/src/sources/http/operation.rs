//! From a call's arguments to a request, and from its response to a result.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, COOKIE, HeaderMap};
use reqwest::{Method, Response};
use serde_json::{Map, Value};
use url::Url;

use super::body::{BodyFrom, HttpBody};
use super::parameter::{Parameter, Place, Style, plain};
use super::template::Template;
use crate::support::messages::{clip, did_you_mean, quoted};
use crate::support::net::client::{self, expand_headers, expand_url};
use crate::support::net::path::path_segment;
use crate::support::vars::Vars;
use crate::tool::validation::Validation;
use crate::tool::{
    Arguments, Content, Context, ErrorKind, Hint, Output, Tool, ToolError, ToolSpec,
};

pub(in crate::sources) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The characters of a refusal's body that its error shows.
const MAX_ERROR: usize = 10_000;

/// What the operations of one API share.
pub(in crate::sources) struct Target {
    /// The start of each URL, which has the host. It may hold variables.
    base: String,
    headers: Vec<(String, String)>,
    pub(in crate::sources) vars: Vars,
    limit: usize,
    http: std::sync::OnceLock<Result<reqwest::Client, String>>,
}

pub(in crate::sources) struct Operation {
    pub(in crate::sources) spec: ToolSpec,
    pub(in crate::sources) validation: Validation,
    pub(in crate::sources) method: Method,
    pub(in crate::sources) target: Arc<Target>,
    pub(in crate::sources) path: Template,
    pub(in crate::sources) parameters: Vec<Parameter>,
    /// With its media type.
    pub(in crate::sources) body: Option<(HttpBody, BodyFrom, String)>,
    pub(in crate::sources) credentials: Vec<Credential>,
}

/// A secret that each request carries.
pub(in crate::sources) struct Credential {
    pub(in crate::sources) parameter: Parameter,
    /// It may hold variables.
    pub(in crate::sources) value: String,
    pub(in crate::sources) wrap: fn(&str) -> String,
}

pub(in crate::sources) fn method(name: &str) -> Result<Method, String> {
    let known = [
        "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY",
    ];
    let found = known
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(name))
        .and_then(|known| known.parse().ok());
    found.ok_or_else(|| {
        format!(
            "{} is no HTTP method{}",
            quoted(name),
            did_you_mean(name, known)
        )
    })
}

impl Target {
    pub(in crate::sources) fn new(
        base: String,
        headers: Vec<(String, String)>,
        vars: Vars,
        limit: usize,
    ) -> Result<Self, String> {
        expand_url(&base, &vars).and(expand_headers(&headers, &vars))?;
        Ok(Self {
            base,
            headers,
            vars,
            limit,
            http: Default::default(),
        })
    }
}

impl Operation {
    /// One with no parameters and no body, and with the hints that its method implies.
    pub(in crate::sources) fn new(
        mut spec: ToolSpec,
        method: Method,
        target: Arc<Target>,
        path: Template,
    ) -> Self {
        let implied = [
            (Hint::ReadOnly, method.is_safe()),
            (
                Hint::Idempotent,
                method.is_idempotent() && !method.is_safe(),
            ),
            (Hint::Destructive, method == Method::DELETE),
        ];
        for (hint, _) in implied.into_iter().filter(|(_, is_implied)| *is_implied) {
            let stated = spec.hint(hint);
            spec = spec.with_hint(hint, stated.unwrap_or(true));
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

    /// The URL, the headers and the body.
    fn request(
        &self,
        mut arguments: Map<String, Value>,
    ) -> Result<(Url, HeaderMap, Option<String>), ToolError> {
        let (vars, invalid) = (&self.target.vars, ToolError::invalid_arguments);
        let base = vars.expand(&self.target.base)?.trim().to_owned();
        let mut given = Vec::new();
        for parameter in &self.parameters {
            let value = arguments
                .shift_remove(&parameter.argument)
                .filter(|value| !value.is_null());
            given.extend(value.map(|value| {
                (
                    parameter,
                    if parameter.is_json {
                        value.to_string().into()
                    } else {
                        value
                    },
                )
            }));
        }
        let in_path = |name: &str| {
            let found = given
                .iter()
                .find(|(parameter, _)| parameter.place == Place::Path && parameter.name == name);
            found
                .map(|(parameter, value)| parameter.spell(value, path_segment, ""))
                .ok_or_else(|| format!("missing argument `{name}`"))
        };
        let url = Url::parse(
            &self
                .path
                .fill(base.clone(), vars, in_path)
                .map_err(invalid)?,
        )
        .ok();
        let url =
            url.filter(|url| Url::parse(&base).is_ok_and(|base| base.origin() == url.origin()));
        let mut url = url.ok_or_else(|| invalid("an argument cannot change the host".into()))?;

        let (mut query, mut cookies, mut headers) = (
            Vec::from_iter(url.query().map(str::to_owned)),
            Vec::new(),
            HeaderMap::new(),
        );
        for (parameter, value) in &given {
            parameter
                .add(value, &mut query, &mut cookies, &mut headers)
                .map_err(|cause| invalid(format!("argument {cause}")))?;
        }
        for Credential {
            parameter,
            value,
            wrap,
        } in &self.credentials
        {
            let secret = vars.hidden(wrap(&vars.hidden(vars.expand(value)?.trim().to_owned())));
            vars.hidden(path_segment(&secret));
            // A server compares a session's cookie as it gave it out.
            if parameter.place == Place::Cookie && !secret.contains([';', ' ']) {
                cookies.push(format!("{}={secret}", parameter.name));
            } else {
                parameter.add(&secret.into(), &mut query, &mut cookies, &mut headers)?;
            }
        }
        query.retain(|pair| !pair.is_empty());
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        if !cookies.is_empty() {
            headers.insert(COOKIE, cookies.join("; ").try_into()?);
        }
        let body = self.body(arguments)?;
        if let Some((_, _, media_type)) = self.body.as_ref().filter(|_| body.is_some()) {
            headers.insert(CONTENT_TYPE, media_type.try_into()?);
        }
        // Last, so that they replace any that an argument has set.
        crate::support::trace::add_headers(&mut headers);
        crate::support::trace::add_hop(&mut headers);
        headers.extend(expand_headers(&self.target.headers, vars)?);
        Ok((url, headers, body))
    }

    /// Made of the arguments that no parameter has taken. One that the schema does not name is
    /// refused, unless the schema asks for more.
    fn body(&self, mut rest: Map<String, Value>) -> Result<Option<String>, ToolError> {
        let schema = self.spec.input_schema();
        let is_open = matches!(self.body, Some((_, BodyFrom::Rest, _)))
            && schema
                .get("additionalProperties")
                .is_some_and(|more| more != false);
        if let Some(unknown) = rest
            .keys()
            .find(|name| !is_open && schema["properties"].get(name).is_none())
        {
            let known = schema["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .map(String::as_str);
            return Err(ToolError::invalid_arguments(format!(
                "unknown argument {}{}",
                quoted(unknown),
                did_you_mean(unknown, known)
            )));
        }
        let (kind, value) = match &self.body {
            Some((kind, BodyFrom::Rest, _)) => (kind, Some(rest.into())),
            Some((kind, BodyFrom::Argument(name), _)) => (kind, rest.shift_remove(name)),
            None => return Ok(None),
        };
        let field = |(name, value): (&String, &Value)| {
            let style = if value.is_object() {
                Style::DeepObject
            } else {
                Style::Form
            };
            (!value.is_null()).then(|| {
                Parameter {
                    style,
                    ..Parameter::new(name, Place::Query)
                }
                .spell(value, path_segment, "&")
            })
        };
        Ok(value.map(|value| match kind {
            HttpBody::Json => value.to_string(),
            HttpBody::Form => value
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(field)
                .collect::<Vec<_>>()
                .join("&"),
            HttpBody::Raw => plain(&value),
        }))
    }

    async fn result(&self, response: Response) -> Result<Output, ToolError> {
        let (status, media_type) = (response.status(), client::media_type(&response));
        let body = client::read_body(response, self.target.limit).await?;
        if !status.is_success() {
            let text = self.target.vars.redact(&String::from_utf8_lossy(&body));
            return Err(format!("HTTP {}: {}", status.as_u16(), clip(&text, MAX_ERROR)).into());
        }
        Ok(match serde_json::from_slice(&body) {
            _ if body.is_empty() => format!("HTTP {}", status.as_u16()).into(),
            Ok(object @ Value::Object(_)) => Output::from_value(object),
            _ => Content::of_bytes("response:body", body, &media_type).into(),
        })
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
        let (url, headers, body) = self.request(arguments)?;
        let http = self
            .target
            .http
            .get_or_init(|| client::client_for(&url))
            .clone()?;
        let request = body.into_iter().fold(
            http.request(self.method.clone(), url).headers(headers),
            reqwest::RequestBuilder::body,
        );
        let unreachable = |error| {
            ToolError::of(
                ErrorKind::Unavailable,
                self.target.vars.redact(&client::describe(error)),
            )
        };
        self.result(request.send().await.map_err(unreachable)?)
            .await
    }
}
