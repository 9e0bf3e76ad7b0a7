//! The runtime half of `#[tool]`, which turns a function into a tool.
//!
//! A macro sees only the names of types, and cannot tell an argument from a `State` or a `Context`
//! behind an alias. So the generated code hands each parameter to a [`Binder`], and the trait
//! [`Param`] decides by its type.

use std::any::{Any, type_name};
use std::sync::{Arc, LazyLock};

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::arguments::absent;
use super::function::{Bounds, Code, Running, with_schemas};
use super::parameters::{Function, Start, Values};
use super::returns::{Probe, Returns};
use super::{Context, FnTool, Output, State, StateMap, ToolError, ToolSpec};
use crate::support::budget::Budget;
use crate::support::memory;
use crate::support::schema::{self, Nulls};

/// The turns of authenticated callers on Tokio's blocking threads, of which there are 512 by
/// default. Those left over are for the program's own files and name lookups.
static BLOCKING_THREADS: LazyLock<Arc<Budget>> = LazyLock::new(|| Budget::for_turns(480));

/// What the macro knows of one parameter.
#[derive(Default)]
pub struct ParamSpec {
    /// The parameter's name in the arguments.
    pub name: &'static str,
    /// The parameter's doc comment.
    pub description: String,
    /// The value of `default`.
    pub default: Option<Value>,
    /// The values of `min`, `max`, `min_len` and `max_len`, by those names.
    pub bounds: Vec<(&'static str, Value)>,
}

/// Converts a default or a bound to JSON.
pub fn constant(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Extracts the value of one parameter from each call.
pub struct Slot<T>(Box<Extract<T>>);

type Extract<T> = dyn Fn(&Values<'_>, &Context) -> Result<T, ToolError> + Send + Sync;

impl<T> Slot<T> {
    /// Returns the parameter's value in this call.
    pub fn take(&self, arguments: &Values<'_>, cx: &Context) -> Result<T, ToolError> {
        (self.0)(arguments, cx)
    }
}

/// A type that a tool can take. `S` is the type within a `State`, and `()` for any other.
#[diagnostic::on_unimplemented(
    message = "a tool cannot take `{Self}` as a parameter",
    label = "neither JSON data, `State<T>` nor `Context`",
    note = "put `#[toolnexus::data]` on your own struct or enum",
    note = "a type of another crate needs `serde::Deserialize` and `schemars::JsonSchema`, which \
            toolnexus's features `uuid`, `chrono`, `jiff`, `url` and `decimal` give to theirs",
    note = "for a value shared by all calls, take `State<{Self}>`"
)]
pub trait Param<S>: Sized {
    /// True if the parameter is the call's `Context`.
    const IS_CONTEXT: bool = false;

    /// Adds the parameter to the tool being defined.
    fn bind(spec: ParamSpec, binder: &mut Binder<'_>) -> Slot<Self>
    where
        S: Shared;
}

/// A type that can be state. It is a bound of its own so that its failure has its own message.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be state, because it is not `Send` and `Sync`",
    label = "calls on several threads would share it",
    note = "put it behind a lock, as in `State<std::sync::Mutex<{Self}>>`, or use a pool"
)]
pub trait Shared: Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Shared for T {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + 'static> Param<()> for T {
    fn bind(spec: ParamSpec, binder: &mut Binder<'_>) -> Slot<Self> {
        let name = spec.name;
        let default = spec.default.clone();
        if let Some(Err(error)) = default.as_ref().map(T::deserialize) {
            binder.problems.push(format!(
                "has a default for `{name}` that does not fit its type: {error}"
            ));
        }
        if name.is_empty() {
            binder
                .problems
                .push("has an argument called `_`; give it a name".into());
        }

        let schema = binder.generator.subschema_for::<T>().to_value();
        let is_optional = absent::<T>().is_some();
        let hint = schema["format"].as_str().and_then(format_hint);
        binder.add_argument(spec, schema, is_optional);

        Slot(Box::new(move |arguments, _| match &default {
            Some(default) if !arguments.has(name) => Ok(T::deserialize(default)?),
            _ => arguments.take(name).map_err(|error| match hint {
                Some(hint) => error.with_note(hint),
                None => error,
            }),
        }))
    }
}

/// Says how a time is written. The parsers' own errors, such as "premature end of input", do not.
fn format_hint(format: &str) -> Option<&'static str> {
    match format {
        "date" => Some("expected a date such as `2026-03-01`"),
        "date-time" => Some("expected a time with its offset, such as `2026-03-01T12:00:00Z`"),
        "partial-date-time" => Some("expected a time such as `2026-03-01T12:00:00`"),
        "partial-time" => Some("expected a time of day such as `12:00:00`"),
        _ => None,
    }
}

#[diagnostic::do_not_recommend]
impl Param<()> for Context {
    const IS_CONTEXT: bool = true;

    fn bind(_: ParamSpec, _: &mut Binder<'_>) -> Slot<Self> {
        Slot(Box::new(|_, cx| Ok(cx.clone())))
    }
}

#[diagnostic::do_not_recommend]
impl<T> Param<T> for State<T> {
    fn bind(_: ParamSpec, binder: &mut Binder<'_>) -> Slot<Self>
    where
        T: Shared,
    {
        let state = binder.state.get::<T>();
        if state.is_none() {
            binder.problems.push(format!(
                "needs a `{}`; give one with `state = …` or `.state(…)`",
                type_name::<T>()
            ));
        }
        Slot(Box::new(move |_, _| present(&state).map(State)))
    }
}

/// Returns a tool's state or its `&self`. Start-up fails without one, unless the tool is replaced.
pub fn present<T>(state: &Option<Arc<T>>) -> Result<Arc<T>, ToolError> {
    let missing = || ToolError::new("the tool's state is missing");
    state.clone().ok_or_else(missing)
}

/// Collects the schema, the state and the problems of one annotated item at start-up.
pub struct Binder<'a> {
    state: &'a mut StateMap,
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
    bounds: Vec<Bound>,
    /// The mistakes found so far. Each continues a sentence that starts with the item's name.
    pub(crate) problems: Vec<String>,
}

/// One bound on one argument, such as `#[param(max = 100)]`.
struct Bound {
    argument: &'static str,
    /// One of `min`, `max`, `min_len` and `max_len`.
    kind: &'static str,
    value: Value,
}

impl Bound {
    /// Returns the JSON Schema keyword for this bound, or `None` if it does not apply to the type
    /// of `property`.
    fn keyword(&self, property: &Value) -> Option<&'static str> {
        match (self.kind, property["type"].as_str()?) {
            ("min", "integer" | "number") => Some("minimum"),
            ("max", "integer" | "number") => Some("maximum"),
            ("min_len", "string") => Some("minLength"),
            ("max_len", "string") => Some("maxLength"),
            ("min_len", "array") => Some("minItems"),
            ("max_len", "array") => Some("maxItems"),
            _ => None,
        }
    }
}

impl<'a> Binder<'a> {
    pub(crate) fn new(state: &'a mut StateMap) -> Self {
        let generator = SchemaSettings::draft2020_12()
            .for_deserialize()
            .into_generator();
        Self {
            state,
            generator,
            properties: Map::new(),
            required: Vec::new(),
            bounds: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// Declares the next parameter.
    pub fn param<T: Param<S>, S: Shared>(&mut self, spec: ParamSpec) -> Slot<T> {
        T::bind(spec, self)
    }

    /// Returns the value for `&self`, which is the state of that type. If there is none, the value
    /// that `fallback` makes is added to the state, and so is shared from then on.
    pub fn receiver<T: Send + Sync + 'static>(
        &mut self,
        fallback: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<T>> {
        if self.state.get::<T>().is_none() {
            match fallback() {
                Some(value) => {
                    self.state.insert(value);
                }
                None => self.problems.push(format!(
                    "needs a `{}` for `&self`; give one with `state = …` or `.state(…)`, or \
                     implement `Default`",
                    type_name::<T>()
                )),
            }
        }
        self.state.get()
    }

    fn add_argument(&mut self, spec: ParamSpec, mut schema: Value, is_optional: bool) {
        // The schema of any JSON value is `true`, which cannot hold a description.
        if !schema.is_object() {
            schema = json!({});
        }
        if !spec.description.is_empty() {
            schema["description"] = spec.description.into();
        }
        match spec.default {
            Some(default) => schema["default"] = default,
            None if is_optional => {}
            None => self.required.push(spec.name),
        }

        for (kind, value) in spec.bounds {
            self.bounds.push(Bound {
                argument: spec.name,
                kind,
                value,
            });
        }
        self.properties.insert(spec.name.into(), schema);
    }

    /// Returns the schema that is published, and the one for the lock file if that says more.
    fn input_schemas(&mut self) -> (Value, Option<Value>) {
        let mut root = json!({ "type": "object", "properties": self.properties });
        if !self.required.is_empty() {
            root["required"] = json!(self.required);
        }
        root["additionalProperties"] = false.into();
        let mut exact = schema::finish_with_ranges(&root, &self.generator);
        let mut root = schema::finish(root, self.generator.clone(), Nulls::Drop);

        // The bounds come last, because references and `Option`s hide each type until `finish`.
        for bound in std::mem::take(&mut self.bounds) {
            let property = &mut root["properties"][bound.argument];
            match bound.keyword(property) {
                Some(keyword) => {
                    if let Some(exact) = &mut exact {
                        exact["properties"][bound.argument][keyword] = bound.value.clone();
                    }
                    property[keyword] = bound.value;
                }
                None => self.problems.push(format!(
                    "has `{}` on `{}`; `min` and `max` are for integers and floats, `min_len` and \
                     `max_len` for strings and lists",
                    bound.kind, bound.argument
                )),
            }
        }
        (root, exact)
    }

    /// Completes the tool. `start` takes the parameters from their slots and calls the function.
    /// It is also told whether the result has a schema.
    pub fn finish<R>(
        &mut self,
        spec: ToolSpec,
        returns: Returns<R>,
        start: impl Fn(&Values<'_>, &Context, bool) -> Result<Running, ToolError>
        + Send
        + Sync
        + 'static,
    ) -> FnTool {
        let output = (returns.schema)();
        let has_schema = output.is_some();
        let start = move |arguments: &Values<'_>, cx: &Context| start(arguments, cx, has_schema);
        self.finish_erased(spec, output, Box::new(start))
    }

    /// The part of [`finish`](Self::finish) that is compiled once, and not for each tool.
    fn finish_erased(
        &mut self,
        spec: ToolSpec,
        output: Option<Value>,
        start: Box<Start>,
    ) -> FnTool {
        let (input, exact) = self.input_schemas();
        let mut spec = with_schemas(spec, input, output);
        spec.exact_input_schema = exact.map(Arc::new);
        let function = Function {
            names: self.properties.keys().cloned().collect(),
            bounds: Bounds::of(&spec),
            start,
        };
        FnTool::with_code(spec, Code::Function(function))
    }
}

/// Starts an async tool.
pub fn run_async(
    call: impl Future<Output = Result<Output, ToolError>> + Send + 'static,
) -> Running {
    Box::pin(call)
}

/// Starts a sync tool, or a sync handler, on a thread where it may block.
pub fn run_blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> futures_util::future::BoxFuture<'static, Result<T, ToolError>> {
    Box::pin(async move {
        let thread = match memory::caller() {
            Some(name) => Some(BLOCKING_THREADS.account(Some(name)).reserve(1).await),
            None => None,
        };
        let span = tracing::Span::current();
        let call = move || {
            let _thread = thread;
            span.in_scope(call)
        };
        let error = match tokio::task::spawn_blocking(call).await {
            Ok(result) => return result,
            Err(error) => error,
        };
        match error.try_into_panic() {
            // The call's panic guard is on this task, so the panic must continue here.
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Err(ToolError::new("the program is stopping")),
        }
    })
}

/// Returns `value` if it is a `T`. Generated code passes the name of a type as `value`, which is a
/// `T` for a unit struct.
pub fn unit<T: 'static>(value: impl Any) -> Option<T> {
    (Box::new(value) as Box<dyn Any>)
        .downcast()
        .ok()
        .map(|unit| *unit)
}

/// The trait that `(&Probe::<T>::NEW).default_value()` selects when `T` implements `Default`.
pub trait HasDefault<T: Default> {
    /// Returns the default value of `T`.
    fn default_value(&self) -> Option<T> {
        Some(T::default())
    }
}

impl<T: Default> HasDefault<T> for Probe<T> {}

/// The trait that `(&Probe::<T>::NEW).default_value()` selects when `T` does not implement
/// `Default`.
pub trait NoDefault<T> {
    /// Returns `None`, since `T` has no default value.
    fn default_value(&self) -> Option<T> {
        None
    }
}

impl<T> NoDefault<T> for &Probe<T> {}
