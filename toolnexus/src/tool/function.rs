//! Tools made from closures.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::parameters::Function;
use super::returns::convert;
use super::{Arguments, Context, IntoOutput, Output, Tool, ToolError, ToolSpec, Unparsed};
use crate::support::messages::quoted;
use crate::support::schema;

/// A running call of a tool.
pub(super) type Running = BoxFuture<'static, Result<Output, ToolError>>;

/// A tool made from a closure, with no macro.
///
/// ```
/// use toolnexus::{FnTool, ToolSpec, json};
///
/// let spec = ToolSpec::new("shout", "Repeat a text in capitals.")
///     .with_input_schema(json!({ "properties": { "text": { "type": "string" } } }));
/// let shout = FnTool::new(spec, |arguments, _cx| async move {
///     Ok(arguments.take::<String>("text")?.to_uppercase())
/// });
/// ```
pub struct FnTool {
    spec: ToolSpec,
    code: Code,
    /// Checks the arguments against a schema that was written by hand.
    #[cfg(feature = "validate")]
    validation: Option<Box<super::validation::Validation>>,
}

pub(super) enum Code {
    Closure(Box<dyn Fn(Arguments, Context) -> Running + Send + Sync>),
    /// A function that is marked `#[tool]`.
    Function(Function),
}

impl FnTool {
    /// Creates a tool with the schemas of `spec`.
    ///
    /// Arguments that do not fit the input schema fail the call and never reach the closure, unless
    /// the default feature `validate` is off.
    pub fn new<F, Fut, R>(spec: ToolSpec, run: F) -> Self
    where
        F: Fn(Arguments, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoOutput,
    {
        let unchecked = Self::unchecked(spec, run);
        #[cfg(feature = "validate")]
        return Self {
            validation: Some(Box::default()),
            ..unchecked
        };
        #[cfg(not(feature = "validate"))]
        unchecked
    }

    /// Creates a tool that leaves the checking of its arguments to the closure.
    pub(crate) fn unchecked<F, Fut, R>(spec: ToolSpec, run: F) -> Self
    where
        F: Fn(Arguments, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoOutput,
    {
        let has_schema = spec.output_schema().is_some();
        let closure = move |arguments, cx| -> Running {
            let running = run(arguments, cx);
            Box::pin(async move { convert(running.await?, has_schema) })
        };
        Self::with_code(spec, Code::Closure(Box::new(closure)))
    }

    /// Creates a tool whose schemas are generated from the closure's argument struct and its
    /// result.
    ///
    /// Arguments that do not parse as an `A`, or that exceed the bounds in its schema, fail the
    /// call and never reach the closure.
    pub fn typed<F, A, Fut, R>(spec: ToolSpec, run: F) -> Self
    where
        F: Fn(A, Context) -> Fut + Send + Sync + 'static,
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoOutput,
    {
        let spec = with_schemas(spec, schema::input_of::<A>(), R::output_schema());
        let bounds = Bounds::of(&spec);
        Self::unchecked(spec, move |arguments, cx| {
            let running = bounds
                .check(&arguments)
                .and_then(|()| arguments.parse())
                .map(|parsed| run(parsed, cx));
            async move { running?.await }
        })
    }

    pub(super) fn with_code(spec: ToolSpec, code: Code) -> Self {
        Self {
            spec,
            code,
            #[cfg(feature = "validate")]
            validation: None,
        }
    }
}

/// Sets the input schema of `spec`, and its output schema if there is one.
pub(super) fn with_schemas(spec: ToolSpec, input: Value, output: Option<Value>) -> ToolSpec {
    let spec = spec.with_input_schema(input);
    match output {
        Some(output) => spec.with_generated_output_schema(output),
        None => spec,
    }
}

/// Checks the ranges and lengths of a generated input schema, which serde does not. It holds the
/// schema only if that has any.
pub(super) struct Bounds(Option<Value>);

impl Bounds {
    pub(super) fn of(spec: &ToolSpec) -> Self {
        let input = spec.input_schema();
        Self(schema::has_bounds(input).then(|| input.clone()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn check(&self, arguments: &Arguments) -> Result<(), ToolError> {
        let Some(schema) = &self.0 else { return Ok(()) };
        schema::check_bounds(schema, &arguments.0).map_err(|error| {
            ToolError::invalid_arguments(format!(
                "argument {}: {}",
                quoted(error.path.trim_start_matches('.')),
                error.cause
            ))
        })
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        #[cfg(feature = "validate")]
        let arguments = match &self.validation {
            Some(validation) => validation.check(&self.spec, arguments)?,
            None => arguments,
        };
        match &self.code {
            Code::Closure(closure) => closure(arguments, cx).await,
            Code::Function(function) => {
                let running = function.start(&arguments, &cx)?;
                // The function has its own copy, and may run for long.
                drop(arguments);
                running.await
            }
        }
    }

    fn call_unparsed<'a>(
        &'a self,
        arguments: Unparsed<'a>,
        cx: &'a Context,
    ) -> Option<BoxFuture<'a, Result<Output, ToolError>>> {
        match &self.code {
            Code::Closure(_) => None,
            Code::Function(function) => function.start_unparsed(arguments, cx),
        }
    }
}

impl std::fmt::Debug for FnTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FnTool").field(&self.spec.name()).finish()
    }
}
