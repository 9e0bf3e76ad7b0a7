//! How arguments become the body of a request.

use schemars::JsonSchema;
use serde::Deserialize;

/// How the arguments of an [`HttpTool`] become its body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HttpBody {
    /// One JSON object.
    Json,
    /// The fields of a form.
    Form,
    /// The argument `body`, as it is.
    Raw,
}

pub(in crate::sources) enum BodyFrom {
    Argument(String),
    /// The arguments that are no parameter.
    Rest,
}

pub(in crate::sources) fn media_type(body: HttpBody) -> &'static str {
    match body {
        HttpBody::Json => "application/json",
        HttpBody::Form => "application/x-www-form-urlencoded",
        HttpBody::Raw => "text/plain; charset=utf-8",
    }
}
