//! What the code that `#[tool]` generates calls to turn a function into a tool.

use std::any::{Any, type_name};
use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::arguments::absent;
use super::function::{Bounds, Running, with_schemas};
use super::returns::{Probe, Returns};
use super::{Arguments, Context, FnTool, Output, State, StateMap, ToolError, ToolSpec};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::schema::{self, Nulls};

/// What the macro knows of one parameter.
#[derive(Default)]
pub struct ParamSpec {
    /// Its name on the wire.
    pub name: &'static str,
    /// Its doc comment.
    pub description: String,
    /// The value of `default`.
    pub default: Option<Value>,
    /// The values of `min`, `max`, `min_len` and `max_len`, by those names.
    pub bounds: Vec<(&'static str, Value)>,
}

/// A default or a bound as JSON.
pub fn constant(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Produces one parameter for each call.
pub struct Slot<T>(Box<Extract<T>>);

type Extract<T> = dyn Fn(&Arguments, &Context) -> Result<T, ToolError> + Send + Sync;

impl<T> Slot<T> {
    /// The parameter's value in this call.
    pub fn take(&self, arguments: &Arguments, cx: &Context) -> Result<T, ToolError> {
        (self.0)(arguments, cx)
    }
}

/// A type that a tool can take.
#[diagnostic::on_unimplemented(
    message = "a tool cannot take `{Self}` as a parameter",
    label = "neither JSON data, `State<T>` nor `Context`",
    note = "put `#[toolnexus::data]` on your own struct or enum; for a value shared by all calls, take `State<{Self}>`"
)]
pub trait Param: Sized {
    /// Whether it is the call's `Context`.
    const IS_CONTEXT: bool = false;

    /// Adds the parameter to the tool being defined.
    fn bind(spec: ParamSpec, binder: &mut Binder<'_>) -> Slot<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + 'static> Param for T {
    fn bind(spec: ParamSpec, binder: &mut Binder<'_>) -> Slot<Self> {
        let (name, default) = (spec.name, spec.default.clone());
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
        binder.add_argument(spec, schema, absent::<T>().is_some());
        Slot(Box::new(move |arguments, _| {
            match (&default, arguments.get(name)) {
                (Some(default), None) => Ok(T::deserialize(default)?),
                _ => arguments.take(name),
            }
        }))
    }
}

#[diagnostic::do_not_recommend]
impl Param for Context {
    const IS_CONTEXT: bool = true;

    fn bind(_: ParamSpec, _: &mut Binder<'_>) -> Slot<Self> {
        Slot(Box::new(|_, cx| Ok(cx.clone())))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Param for State<T> {
    fn bind(_: ParamSpec, binder: &mut Binder<'_>) -> Slot<Self> {
        let state = binder.state.get::<T>();
        if state.is_none() {
            binder.problems.push(format!(
                "needs a `{}`; give one with `state = …` or `.state(…)`",
                type_name::<T>()
            ));
        }
        Slot(Box::new(move |_, _| {
            state
                .clone()
                .map(State)
                .ok_or_else(|| ToolError::new("the tool's state is missing"))
        }))
    }
}

/// Collects the schema, the state and the problems of one annotated item at start-up.
pub struct Binder<'a> {
    state: &'a mut StateMap,
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
    bounds: Vec<(&'static str, &'static str, Value)>,
    /// Each continues a sentence that starts with the item's name.
    pub(crate) problems: Vec<String>,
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
    pub fn param<T: Param>(&mut self, spec: ParamSpec) -> Slot<T> {
        T::bind(spec, self)
    }

    /// The value for `&self`: the state of that type, else the one `fallback` makes, shared from
    /// then on.
    pub fn receiver<T: Send + Sync + 'static>(
        &mut self,
        fallback: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<T>> {
        if self.state.get::<T>().is_none() {
            match fallback() {
                Some(value) => drop(self.state.insert(value)),
                None => self.problems.push(format!(
                    "needs a `{}` for `&self`; give one with `state = …` or `.state(…)`, or implement `Default`",
                    type_name::<T>()
                )),
            }
        }
        self.state.get()
    }

    fn add_argument(&mut self, spec: ParamSpec, mut schema: Value, optional: bool) {
        if !schema.is_object() {
            schema = json!({});
        }
        if !spec.description.is_empty() {
            schema["description"] = spec.description.into();
        }
        match spec.default {
            Some(default) => schema["default"] = default,
            None if optional => {}
            None => self.required.push(spec.name),
        }
        self.bounds.extend(
            spec.bounds
                .into_iter()
                .map(|(bound, value)| (spec.name, bound, value)),
        );
        self.properties.insert(spec.name.into(), schema);
    }

    fn input_schema(&mut self) -> Value {
        let mut root = json!({ "type": "object", "properties": self.properties });
        if !self.required.is_empty() {
            root["required"] = json!(self.required);
        }
        root["additionalProperties"] = false.into();
        let mut root = schema::finish(root, self.generator.clone(), Nulls::Drop);
        // Only now is each type known, behind its references and its `Option`.
        for (name, bound, value) in std::mem::take(&mut self.bounds) {
            let property = &mut root["properties"][name];
            let keyword = match (bound, property["type"].as_str()) {
                ("min", Some("integer" | "number")) => "minimum",
                ("max", Some("integer" | "number")) => "maximum",
                ("min_len", Some("string")) => "minLength",
                ("max_len", Some("string")) => "maxLength",
                ("min_len", Some("array")) => "minItems",
                ("max_len", Some("array")) => "maxItems",
                _ => {
                    self.problems.push(format!(
                        "has `{bound}` on `{name}`; `min` and `max` are for numbers, `min_len` and `max_len` for strings and lists"
                    ));
                    continue;
                }
            };
            property[keyword] = value;
        }
        root
    }

    /// Completes the tool. `start` takes the parameters from their slots and calls the function.
    pub fn finish<R>(
        &mut self,
        spec: ToolSpec,
        returns: Returns<R>,
        start: impl Fn(&Arguments, &Context) -> Result<Running, ToolError> + Send + Sync + 'static,
    ) -> FnTool {
        let spec = with_schemas(spec, self.input_schema(), (returns.schema)());
        let bounds = Bounds::of(&spec);
        let known: Vec<String> = self.properties.keys().cloned().collect();
        FnTool::boxed(spec, move |arguments, cx| {
            let checked =
                reject_unknown(&arguments, &known).and_then(|()| bounds.check(&arguments));
            checked
                .and_then(|()| start(&arguments, &cx))
                .unwrap_or_else(|error| Box::pin(async { Err(error) }))
        })
    }
}

/// A misspelt optional argument would otherwise be dropped without a word.
fn reject_unknown(arguments: &Arguments, known: &[String]) -> Result<(), ToolError> {
    let Some(unknown) = arguments
        .names()
        .find(|name| !known.iter().any(|known| known == name))
    else {
        return Ok(());
    };
    let hint = match did_you_mean(unknown, known.iter().map(String::as_str)) {
        _ if known.is_empty() => "; the tool takes none".to_owned(),
        hint if hint.is_empty() => format!("; the tool takes `{}`", known.join("`, `")),
        hint => hint,
    };
    Err(ToolError::invalid_arguments(format!(
        "unknown argument {}{hint}",
        quoted(unknown)
    )))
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
        let span = tracing::Span::current();
        match tokio::task::spawn_blocking(move || span.in_scope(call))
            .await
            .map_err(|error| error.try_into_panic())
        {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => Err(ToolError::new("the program is stopping")),
        }
    })
}

/// `value` if it is a `T`, as the name of a unit struct is.
pub fn unit<T: 'static>(value: impl Any) -> Option<T> {
    (Box::new(value) as Box<dyn Any>)
        .downcast()
        .ok()
        .map(|unit| *unit)
}

/// Chosen by `(&Probe::<T>::NEW).default_value()` when `T` has a default.
pub trait HasDefault<T: Default> {
    /// That default.
    fn default_value(&self) -> Option<T> {
        Some(T::default())
    }
}

impl<T: Default> HasDefault<T> for Probe<T> {}

/// Chosen otherwise.
pub trait NoDefault<T> {
    /// Nothing.
    fn default_value(&self) -> Option<T> {
        None
    }
}

impl<T> NoDefault<T> for &Probe<T> {}
