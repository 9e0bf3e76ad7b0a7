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
            a `toolnexus::Output`"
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
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> IntoOutput for T {
    fn output_schema() -> Option<Value> {
        Some(schema::output_of::<T>()).filter(|schema| schema["type"] == "object")
    }

    fn into_output(self) -> Result<Output, ToolError> {
        match serde_json::to_value(self) {
            // `()` has no content, but `None` is the text `null`.
            Ok(Value::Null) if size_of::<T>() == 0 => Ok(Output::default()),
            Ok(value) => Ok(Output::from_value(value)),
            Err(error) => Err(ToolError::new(format!(
                "the result cannot be written as JSON: {error}"
            ))),
        }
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
    convert: fn(R) -> Result<Output, ToolError>,
}

impl<R> Returns<R> {
    /// Converts one returned value.
    pub fn convert(self, value: R) -> Result<Output, ToolError> {
        (self.convert)(value)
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
            convert: |result| result.map_err(E::into_tool_error)?.into_output(),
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
            convert: T::into_output,
        }
    }
}
