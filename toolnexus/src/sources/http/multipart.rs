//! Encodes the fields of a form as the parts of a multipart body.

use std::collections::HashMap;

use futures_util::TryStreamExt as _;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::form_urlencoded;

use super::field::{Field, decode_base64, is_nested, one_or_many};
use super::media_type::OCTET_STREAM;
use crate::support::json::plain_text;
use crate::support::messages::quoted;
use crate::support::names::wildcard_match;

/// The most parts in one body. reqwest nests a stream for each, so their number is a depth of
/// recursion. The common servers refuse more than this too.
const MAX_PARTS: usize = 1000;

/// A file that is given as an object, so that it can have a name and a type.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File<'a> {
    filename: Option<&'a str>,
    content_type: Option<&'a str>,
    base64: Option<&'a str>,
    text: Option<&'a str>,
}

/// Encodes each member as a part, and an array as a part for each item. Nulls are left out.
/// Returns the boundary and the body.
pub(super) async fn encode(
    fields: &HashMap<String, Field>,
    members: &Map<String, Value>,
) -> Result<(String, Vec<u8>), String> {
    // Few servers read a name such as `files[0]` in the `name*=` form that encoding would give it.
    let mut form = Form::new().percent_encode_noop();
    let mut count = 0;
    let mut add = |form: Form, name: &str, part: Part| {
        count += 1;
        if count > MAX_PARTS {
            return Err(format!("a body may have at most {MAX_PARTS} parts"));
        }
        check_name(name)?;
        Ok(form.part(name.to_owned(), part))
    };

    let unknown = Field::default();
    for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
        let field = fields.get(name).unwrap_or(&unknown);
        if let Some(styled) = field.styled.as_ref().filter(|_| !field.is_file) {
            for (name, text) in form_urlencoded::parse(styled.serialize(value).as_bytes()) {
                form = add(form, &name, Part::text(text.into_owned()))?;
            }
            continue;
        }
        for item in one_or_many(value).iter().filter(|item| !item.is_null()) {
            form = add(form, name, part(name, field, item)?)?;
        }
    }

    // The parts are joined here, so that the body has a length and can be sent a second time.
    let boundary = form.boundary().to_owned();
    let chunks: Result<Vec<_>, _> = form.into_stream().try_collect().await;
    let mut bytes = chunks.map_err(|error| error.to_string())?.concat();
    if bytes.is_empty() {
        bytes = format!("--{boundary}--\r\n").into();
    }
    Ok((boundary, bytes))
}

fn part(name: &str, field: &Field, value: &Value) -> Result<Part, String> {
    if let Some(file) = as_file(field, value) {
        return file_part(name, field, &file);
    }

    let part = Part::text(plain_text(value));
    match allowed_type(field, None) {
        Some(media_type) => with_type(part, media_type),
        None if is_nested(value) => with_type(part, "application/json"),
        None => Ok(part),
    }
}

/// Returns the file that `value` stands for. Outside a field for files, only an object that names
/// one does.
fn as_file<'a>(field: &Field, value: &'a Value) -> Option<File<'a>> {
    match value {
        Value::String(base64) if field.is_file => Some(File {
            base64: Some(base64),
            ..File::default()
        }),
        Value::Object(_) => File::deserialize(value).ok().filter(|file| {
            let has_content = file.base64.is_some() || file.text.is_some();
            field.is_file || (file.filename.is_some() && has_content)
        }),
        _ => None,
    }
}

fn file_part(name: &str, field: &Field, file: &File<'_>) -> Result<Part, String> {
    let bytes = match (file.base64, file.text) {
        (Some(base64), None) => decode_base64(name, base64)?,
        (None, Some(text)) => text.into(),
        _ => {
            let name = quoted(name);
            return Err(format!("argument {name} needs either `base64` or `text`"));
        }
    };

    // Many servers take a part for a file only if it has a file name.
    let filename = file.filename.unwrap_or(name);
    check_name(filename)?;
    let guessed = mime_guess::from_path(filename).first_raw();
    let media_type = file.content_type.or(allowed_type(field, guessed));
    let media_type = media_type.unwrap_or(OCTET_STREAM);
    with_type(
        Part::bytes(bytes).file_name(filename.to_owned()),
        media_type,
    )
}

/// Chooses among the media types that a field lists: `guessed` if it is one of them, or else the
/// first that is not a range.
fn allowed_type<'a>(field: &'a Field, guessed: Option<&'a str>) -> Option<&'a str> {
    let listed = field.media_type.iter().flat_map(|list| list.split(','));
    let mut listed = listed.map(str::trim);
    let is_listed = |guessed: &&str| listed.clone().any(|range| wildcard_match(range, guessed));
    let matching = guessed.filter(is_listed);
    matching
        .or_else(|| listed.find(|range| !range.contains('*')))
        .or(guessed)
}

fn with_type(part: Part, media_type: &str) -> Result<Part, String> {
    part.mime_str(media_type)
        .map_err(|_| format!("{} is no media type", quoted(media_type)))
}

/// Refuses a name that could end its own header. Servers disagree on how one would be escaped.
fn check_name(name: &str) -> Result<(), String> {
    if name.contains(['"', '\\']) || name.contains(char::is_control) {
        return Err(format!(
            "the name {} has a quote, a backslash or a control character",
            quoted(name)
        ));
    }
    Ok(())
}
