//! Runs one HTTP operation as a tool: builds the request from the arguments, and sends it with its
//! credentials.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{
    ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue,
};
use reqwest::{Method, Response, StatusCode};
use serde_json::{Map, Value, json};
use url::Url;

use super::body::{Body, BodySource, Encoded};
use super::credential::Credential;
use super::numbers;
use super::parameter::{Location, Parameter, RequestParameters, length_as_pairs};
use super::reply::ReplyReader;
use super::target::Target;
use super::template::Template;
use crate::auth::Caller;
use crate::sources::forwarded::Forwarding;
use crate::support::limits::exceeded;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::net::client::expand_headers;
use crate::support::{memory, trace};
use crate::tool::validation::Validation;
use crate::tool::{Arguments, Context, ErrorKind, Hint, Output, Tool, ToolError, ToolSpec};

pub(in crate::sources) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY",
];

pub(in crate::sources) struct Operation {
    pub(in crate::sources) spec: ToolSpec,
    pub(in crate::sources) validation: Validation,
    pub(in crate::sources) method: Method,
    pub(in crate::sources) target: Arc<Target>,
    pub(in crate::sources) path: Template,
    pub(in crate::sources) parameters: Vec<Parameter>,
    pub(in crate::sources) body: Option<Body>,
    pub(in crate::sources) credentials: Vec<Credential>,
    /// The media types that it asks for.
    pub(in crate::sources) accept: Option<HeaderValue>,
    /// The headers of a response that belong in the result.
    pub(in crate::sources) response_headers: Vec<HeaderName>,
}

/// What the arguments of a call make of its request. The credentials are added as it is sent.
#[derive(Clone)]
struct Draft {
    url: Url,
    parameters: RequestParameters,
    body: Option<Encoded>,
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
            accept: None,
            response_headers: Vec::new(),
        }
    }

    /// Tells the spec which arguments could carry the value of another past an override.
    pub(in crate::sources) fn with_spread_arguments(mut self) -> Self {
        let fields = self.body.iter().flat_map(|body| body.fields.values());
        let of_form = fields.filter_map(|field| field.styled.as_ref());
        let spreading = self
            .parameters
            .iter()
            .chain(of_form)
            .filter(|it| it.spreads_members());
        self.spec.spread_arguments = spreading.map(|it| it.argument.clone()).collect();
        self
    }

    async fn draft(&self, mut arguments: Map<String, Value>) -> Result<Draft, ToolError> {
        numbers::check_arguments(self.spec.input_schema(), &mut arguments)
            .map_err(ToolError::invalid_arguments)?;
        let values = self.take_parameter_values(&mut arguments);
        self.reject_unknown_arguments(&arguments)?;
        let body = self.body.as_ref();
        let body = body.and_then(|body| Some((body, body.value_from(arguments)?)));

        let form = body.iter().filter(|(body, _)| body.encoding.has_fields());
        let named = values
            .iter()
            .map(|(parameter, value)| (parameter.name.len(), value));
        self.hold_pairs(named.chain(form.map(|(_, value)| (0, value))))?;

        let base_url = self.target.vars.expand(&self.target.base_url)?;
        let url = self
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

        let body = match body {
            Some((body, value)) => {
                let encoded = body.encode(&value).await;
                Some(encoded.map_err(ToolError::invalid_arguments)?)
            }
            None => None,
        };
        Ok(Draft {
            url,
            parameters,
            body,
        })
    }

    /// Holds memory for values that are about to be written as pairs, each under a name of the
    /// given length.
    fn hold_pairs<'a>(
        &self,
        values: impl Iterator<Item = (usize, &'a Value)>,
    ) -> Result<(), ToolError> {
        let lengths = values.map(|(name_length, value)| length_as_pairs(name_length, value));
        let length = lengths.fold(0, usize::saturating_add);
        let limit = self.target.max_message_bytes;
        if length > limit {
            let message = exceeded("the encoded request", limit, "bytes", "messageBytes");
            return Err(ToolError::invalid_arguments(message));
        }
        // The pairs are held once apart and once joined.
        Ok(memory::hold_more(length.saturating_mul(2))?)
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

    /// Fails on an argument that the schema does not name, unless the body can carry it and the
    /// schema allows it with `additionalProperties` or `patternProperties`.
    fn reject_unknown_arguments(&self, arguments: &Map<String, Value>) -> Result<(), ToolError> {
        let schema = self.spec.input_schema();
        let properties = &schema["properties"];
        let mut unknown: Vec<_> = arguments
            .keys()
            .filter(|name| properties.get(name).is_none())
            .collect();

        match self.body.as_ref().map(|body| &body.source) {
            Some(BodySource::Argument(body)) => unknown.retain(|name| *name != body),
            Some(BodySource::RemainingArguments { .. }) if allows_additional(schema) => {
                return Ok(());
            }
            Some(BodySource::RemainingArguments { .. }) if !unknown.is_empty() => {
                let is_matched = pattern_matcher(schema);
                unknown.retain(|name| !is_matched(name));
            }
            _ => {}
        }

        let Some(unknown) = unknown.first() else {
            return Ok(());
        };
        let hint = did_you_mean(unknown, member_names(properties));
        let message = format!("unknown argument {}{hint}", quoted(unknown));
        Err(ToolError::invalid_arguments(message))
    }

    /// Returns the headers to forward from the request of `caller`.
    fn forwarded_headers(&self, caller: &Caller) -> Result<HeaderMap, ToolError> {
        let headers = &self.target.headers;
        let has_own_value_for = |name: &HeaderName| {
            let mut credentials = self.credentials.iter();
            headers.has_own(name.as_str()) || credentials.any(|own| own.is_sent_in(name))
        };
        let forwarding = Forwarding {
            names: &self.target.forwarded,
            has_own_value_for: &has_own_value_for,
            has_own_credentials: !headers.own.is_empty() || !self.credentials.is_empty(),
            is_own_session: false,
        };
        forwarding.headers_from(caller).map_err(|cause| {
            let message = format!("the API refuses this call: {cause}");
            ToolError::of(ErrorKind::Unavailable, message)
        })
    }

    /// Sends the request once. Also returns whether it was refused for a token that has been
    /// discarded, so that it is worth sending again.
    async fn send(
        &self,
        mut draft: Draft,
        forwarded: &HeaderMap,
    ) -> Result<(Response, bool), ToolError> {
        let vars = &self.target.vars;
        // These replace any header that an argument or a credential would set.
        let mut overrides = expand_headers(&self.target.headers.own, vars)?;
        overrides.extend(forwarded.clone());

        let mut used = Vec::new();
        for credential in &self.credentials {
            if !overrides.keys().any(|name| credential.is_sent_in(name)) {
                let secret = credential.current(vars).await?;
                credential.add_to(&mut draft.parameters, &secret, vars)?;
                used.push((credential, secret));
            }
        }

        let request = self.finish(draft, overrides)?;
        let response = self.target.http.send(request).await;
        let response =
            response.map_err(|cause| ToolError::of(ErrorKind::Unavailable, vars.redact(&cause)))?;

        let mut may_retry = false;
        if response.status() == StatusCode::UNAUTHORIZED {
            for (credential, secret) in used {
                may_retry |= credential.discard(&secret);
            }
        }
        Ok((response, may_retry))
    }

    fn finish(&self, draft: Draft, overrides: HeaderMap) -> Result<reqwest::Request, ToolError> {
        let RequestParameters {
            mut query,
            cookies,
            mut headers,
        } = draft.parameters;
        query.retain(|pair| !pair.is_empty());
        let mut request = reqwest::Request::new(self.method.clone(), draft.url);
        let query = (!query.is_empty()).then(|| query.join("&"));
        request.url_mut().set_query(query.as_deref());

        if !cookies.is_empty() {
            headers.insert(COOKIE, cookies.join("; ").try_into()?);
        }
        if let Some(accept) = &self.accept {
            headers.insert(ACCEPT, accept.clone());
        }
        // Many servers and proxies answer 411 to such a request if it has no length.
        let expects_body = matches!(self.method.as_str(), "POST" | "PUT" | "PATCH" | "QUERY");
        if expects_body && draft.body.as_ref().is_none_or(|body| body.bytes.is_empty()) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        if let Some(body) = draft.body {
            headers.insert(CONTENT_TYPE, body.content_type.try_into()?);
            *request.body_mut() = Some(body.bytes.into());
        }

        trace::add_headers(&mut headers);
        trace::add_hop(&mut headers);
        headers.extend(overrides);
        *request.headers_mut() = headers;
        Ok(request)
    }
}

#[async_trait]
impl Tool for Operation {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        let Value::Object(arguments) = self.validation.check(&self.spec, arguments)?.into_value()
        else {
            return Err("the arguments are no object".into());
        };
        let forwarded = self.forwarded_headers(cx.caller())?;
        let target = &self.target;
        let headers = target.headers.own.iter().map(|(_, value)| value);
        target.vars.refresh(headers.chain([&target.base_url])).await;
        let draft = self.draft(arguments).await?;

        let (mut response, may_retry) = self.send(draft.clone(), &forwarded).await?;
        if may_retry {
            (response, _) = self.send(draft, &forwarded).await?;
        }
        let reader = ReplyReader {
            target,
            declared_headers: &self.response_headers,
            forwarded: &forwarded,
        };
        reader.read(response).await
    }
}

/// Whether an object's schema says in so many words that it takes members which it does not name.
pub(in crate::sources) fn allows_additional(schema: &Value) -> bool {
    let additional = schema.get("additionalProperties");
    additional.is_some_and(|additional| additional != false)
}

/// Returns a test of whether a name matches one of the `patternProperties` of `schema`.
pub(in crate::sources) fn pattern_matcher(schema: &Value) -> impl Fn(&str) -> bool + use<> {
    let patterns: Vec<_> = member_names(&schema["patternProperties"])
        .filter_map(|pattern| jsonschema::validator_for(&json!({ "pattern": pattern })).ok())
        .collect();
    move |name| {
        patterns
            .iter()
            .any(|pattern| pattern.is_valid(&name.into()))
    }
}

/// The names of an object's members. Any other value has none.
pub(in crate::sources) fn member_names(object: &Value) -> impl Iterator<Item = &str> {
    object
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys().map(String::as_str))
}
