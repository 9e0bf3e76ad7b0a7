//! Turns what a function returns into a result.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Content, Output, ToolError};
use crate::support::schema;

/// A value that a tool can return: anything with `Serialize` and `JsonSchema`, an [`Output`] or a
/// [`Content`].
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "not a result that can be sent as JSON",
    note = "put `#[toolnexus::data]` on your own struct or enum, or return a `String` or \
            a `toolnexus::Output`",
    note = "a type of another crate needs `serde::Serialize` and `schemars::JsonSchema`, which \
            toolnexus's features `uuid`, `chrono`, `jiff`, `url` and `decimal` give to theirs"
)]
pub trait IntoOutput {
    /// Returns the schema of the structured content, if every value of this type has some.
    fn output_schema() -> Option<Value> {
        None
    }

    /// Converts the value into the result of a call.
    ///
    /// # Errors
    ///
    /// Fails if the value cannot be written as JSON.
    fn into_output(self) -> Result<Output, ToolError>;

    /// Converts the value for a tool that has an output schema, and so needs structured content.
    #[doc(hidden)]
    fn into_structured_output(self) -> Result<Output, ToolError>
    where
        Self: Sized,
    {
        self.into_output()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> IntoOutput for T {
    fn output_schema() -> Option<Value> {
        Some(schema::output_of::<T>()).filter(is_structured)
    }

    fn into_output(self) -> Result<Output, ToolError> {
        match to_json(self)? {
            // `()` has no content, but `None` is the text `null`.
            Value::Null if size_of::<T>() == 0 => Ok(Output::default()),
            value => Ok(Output::from_value(value)),
        }
    }

    fn into_structured_output(self) -> Result<Output, ToolError> {
        to_json(self).map(Output::structured_from)
    }
}

fn to_json(value: impl Serialize) -> Result<Value, ToolError> {
    serde_json::to_value(value)
        .map_err(|error| ToolError::new(format!("the result cannot be written as JSON: {error}")))
}

/// Whether `schema` is that of a struct, a map, a list or an `Option`. A string or a scalar says
/// all that there is to say as text.
fn is_structured(schema: &Value) -> bool {
    let mut branches = schema["anyOf"].as_array().into_iter().flatten();
    let is_option = branches.any(|branch| branch["type"] == "null");
    is_option || schema["type"] == "object" || schema["type"] == "array"
}

/// Converts the value that a tool has returned. `has_schema` says whether it has an output schema.
pub(super) fn convert(value: impl IntoOutput, has_schema: bool) -> Result<Output, ToolError> {
    if has_schema {
        value.into_structured_output()
    } else {
        value.into_output()
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for Output {
    fn into_output(self) -> Result<Output, ToolError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for Content {
    fn into_output(self) -> Result<Output, ToolError> {
        Ok(self.into())
    }
}

/// An error that a tool can return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot fail with `{Self}`",
    label = "not an error type",
    note = "use `toolnexus::ToolError`, a `String`, or a type that implements \
            `std::error::Error + Send + Sync`"
)]
pub trait IntoToolError {
    /// Converts the error into the error of a call.
    fn into_tool_error(self) -> ToolError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<ToolError>> IntoToolError for E {
    fn into_tool_error(self) -> ToolError {
        self.into()
    }
}

/// The output schema and the conversion for the return type `R`.
pub struct Returns<R> {
    pub(super) schema: fn() -> Option<Value>,
    convert: fn(R, bool) -> Result<Output, ToolError>,
}

impl<R> Returns<R> {
    /// Converts one returned value. It is made structured content if it `needs_structure`.
    pub fn convert(self, value: R, needs_structure: bool) -> Result<Output, ToolError> {
        (self.convert)(value, needs_structure)
    }
}

/// A marker for the type `T`, with which generated code selects an impl by autoref specialization.
///
/// `Result` itself serializes, so a single blanket impl would turn `Err("x")` into the success
/// `{"Err":"x"}`. `(&Probe::<R>::NEW).shape()` finds the impl for `Result` first, under any alias,
/// and falls back to the one that needs a further `&`.
pub struct Probe<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    /// The probe for `T`.
    pub const NEW: Self = Self(PhantomData);
}

/// The trait that method resolution selects for the probe of a `Result`.
pub trait ResultShape<T, E> {
    /// Returns the shape of the probed type.
    fn shape(&self) -> Fallible<T, E> {
        Fallible(PhantomData)
    }
}

impl<T, E> ResultShape<T, E> for Probe<Result<T, E>> {}

/// The trait that method resolution selects for the probe of any type but `Result`.
pub trait PlainShape<T> {
    /// Returns the shape of the probed type.
    fn shape(&self) -> Plain<T> {
        Plain(PhantomData)
    }
}

impl<T> PlainShape<T> for &Probe<T> {}

/// The shape of a return type that is a `Result`.
pub struct Fallible<T, E>(PhantomData<fn() -> (T, E)>);

impl<T, E> Fallible<T, E> {
    /// Returns the schema and the conversion. The bounds are on this method, not on the impl, so
    /// that an unsuitable type gets their `on_unimplemented` message.
    pub fn returns(self) -> Returns<Result<T, E>>
    where
        T: IntoOutput,
        E: IntoToolError,
    {
        Returns {
            schema: T::output_schema,
            convert: |result, has_schema| convert(result.map_err(E::into_tool_error)?, has_schema),
        }
    }
}

#[cfg(feature = "anyhow")]
impl<T> Probe<anyhow::Result<T>> {
    /// Returns the shape of the probed type. Method resolution selects this before any trait.
    pub fn shape(&self) -> WithAnyhow<T> {
        WithAnyhow(PhantomData)
    }
}

/// The shape of a return type that is an `anyhow::Result`, whose error needs a closer look.
#[cfg(feature = "anyhow")]
pub struct WithAnyhow<T>(PhantomData<fn() -> T>);

#[cfg(feature = "anyhow")]
impl<T> WithAnyhow<T> {
    /// Returns the schema and the conversion.
    pub fn returns(self) -> Returns<anyhow::Result<T>>
    where
        T: IntoOutput,
    {
        Returns {
            schema: T::output_schema,
            convert: |result, has_schema| convert(result.map_err(ToolError::returned)?, has_schema),
        }
    }
}

/// The shape of a return type that is not a `Result`.
pub struct Plain<T>(PhantomData<fn() -> T>);

impl<T> Plain<T> {
    /// Returns the schema and the conversion. The bounds are on this method, not on the impl, so
    /// that an unsuitable type gets their `on_unimplemented` message.
    pub fn returns(self) -> Returns<T>
    where
        T: IntoOutput,
    {
        Returns {
            schema: T::output_schema,
            convert,
        }
    }
}
