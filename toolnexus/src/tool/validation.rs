//! Validates JSON against a schema, where there is no Rust type to parse it into.

use std::sync::{Arc, OnceLock};

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::{Arguments, Output, ToolError, ToolSpec};
use crate::support::heap_size::Footprint;
use crate::support::messages::{clip, quoted};
use crate::support::schema::cost::{cost_of, is_countable};
use crate::support::schema::{check_keywords, first_mistyped};

/// The most mistakes that one error names.
const MAX_MISTAKES: usize = 5;
/// The length to which the description of one mistake is clipped.
const MAX_MESSAGE_LENGTH: usize = 300;
/// The length to which a rejected value is clipped in a message.
const MAX_VALUE_LENGTH: usize = 80;
/// The most bytes that the errors about alternatives may copy, for a message to name the mistake.
const MAX_ERROR_BYTES: usize = 1024 * 1024;

/// The validator of one tool's input schema. It is compiled on first use, since most tools of a
/// large toolkit are never called.
#[derive(Default)]
pub(crate) struct Validation(OnceLock<Result<Validator, String>>);

/// Checks a value against a schema from [`exact_of`](crate::support::schema::exact_of).
pub(crate) fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    let options = jsonschema::options().should_validate_formats(true);
    let validator = options.build(schema).map_err(|error| error.to_string())?;

    validate(&validator, value)
}

fn validate(validator: &Validator, value: &Value) -> Result<(), String> {
    validator.validate(value).map_err(|error| {
        let cause = error.masked_with("the value").to_string();
        let cause = clip(&cause, MAX_MESSAGE_LENGTH);
        match error.instance_path().to_string().as_str() {
            "" => cause.into_owned(),
            path => format!("at {}, {cause}", quoted(path)),
        }
    })
}

/// Passes a value that would take too long to validate.
fn validate_if_affordable(
    validator: &Validator,
    schema: &Value,
    value: &Value,
) -> Result<(), String> {
    let Some(cost) = cost_of(schema, value).filter(|_| !validator.is_valid(value)) else {
        return Ok(());
    };
    if cost.alternatives.saturating_mul(Footprint::of(value).text) > MAX_ERROR_BYTES {
        return Err("it has too many alternatives to say where".into());
    }
    validate(validator, value)
}

/// The validator of one tool's output schema, which is compiled on first use. It is `None` if the
/// schema is invalid, refers to another document or is too large, and nothing is checked then.
#[derive(Debug, Clone, Default)]
pub(super) struct OutputCheck(Arc<OnceLock<Option<Validator>>>);

// It is only a cache, so it makes no two specs differ.
impl PartialEq for OutputCheck {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl ToolSpec {
    /// Fails a result that breaks the tool's output schema. The error keeps all that the tool has
    /// returned as plain content, since the call has had its effect.
    pub(crate) fn check_output(&self, output: Output) -> Result<Output, ToolError> {
        let (Some(OutputCheck(compiled)), Some(schema)) =
            (&self.output_check, self.output_schema())
        else {
            return Ok(output);
        };
        let compile = || {
            // Formats only annotate, and the older drafts would assert them. The default engine for
            // patterns backtracks.
            let options = jsonschema::options()
                .should_validate_formats(false)
                .with_pattern_options(PatternOptions::regex());
            is_countable(schema).then(|| options.build(schema).ok())?
        };
        let checked = match (compiled.get_or_init(compile), &output.structured) {
            (None, _) => Ok(()),
            (Some(validator), Some(value)) => {
                validate_if_affordable(validator, schema, value.get())
            }
            (Some(_), None) => Err("it has no structured content".into()),
        };
        let Err(cause) = checked else {
            return Ok(output);
        };

        let message = format!(
            "`{}` has run, but its result does not fit its output schema: {cause}",
            self.name()
        );
        let mut output = output.into_unstructured();
        output.content.insert(0, message.as_str().into());
        Err(ToolError::new(message).with_output(Some(output)))
    }
}

impl Validation {
    /// Returns the validator for the input schema of `spec`, or why that schema is invalid. A
    /// reference to another document is never fetched.
    pub(crate) fn compile(&self, spec: &ToolSpec) -> Result<&Validator, &String> {
        let compiled = self.0.get_or_init(|| {
            jsonschema::validator_for(spec.input_schema()).map_err(|error| {
                format!(
                    "the schema of `{}` is invalid: {}",
                    spec.name(),
                    clip(&error.to_string(), MAX_MESSAGE_LENGTH)
                )
            })
        });
        compiled.as_ref()
    }

    /// Checks the arguments, and returns them without the `null`s that the schema rejects.
    pub(crate) fn check(
        &self,
        spec: &ToolSpec,
        arguments: Arguments,
    ) -> Result<Arguments, ToolError> {
        check_arguments(self.compile(spec).map_err(ToolError::new)?, arguments)
    }
}

/// A schema that an override sets for a tool's arguments, beside the tool's own.
#[derive(Clone)]
pub(crate) struct Constraint(Arc<(Value, Validator)>);

impl Constraint {
    pub(crate) fn new(schema: Value) -> Result<Self, String> {
        if !schema.is_object() {
            return Err("it must be a JSON Schema object".into());
        }
        check_keywords(&schema)?;
        let options = jsonschema::options()
            .should_validate_formats(true)
            .should_ignore_unknown_formats(false);
        match options.build(&schema) {
            Ok(validator) => Ok(Self(Arc::new((schema, validator)))),
            Err(error) => Err(clip(&error.to_string(), MAX_MESSAGE_LENGTH).into_owned()),
        }
    }

    pub(crate) fn schema(&self) -> &Value {
        &self.0.0
    }

    /// Checks the arguments of the tool `spec`, and returns them without the `null`s that the
    /// constraint rejects.
    pub(super) fn check(
        &self,
        spec: &ToolSpec,
        mut arguments: Arguments,
    ) -> Result<Arguments, ToolError> {
        // `required` is content with a `null`, for which a server would use its default.
        if let (Value::Object(members), Some(required)) =
            (&mut arguments.0, self.schema()["required"].as_array())
        {
            members.retain(|name, value| !value.is_null() || !required.iter().any(|it| it == name));
        }
        // A `maximum` passes any string, and a lenient server would read "1_000" as a number.
        if let Some(mistyped) = first_mistyped(spec.input_schema(), &arguments.0) {
            let path = quoted(&mistyped.path);
            let message = format!("argument {path} must be of the type {}", mistyped.expected);
            return Err(ToolError::invalid_arguments(message));
        }
        check_arguments(&self.0.1, arguments)
    }
}

fn check_arguments(
    validator: &Validator,
    Arguments(mut arguments): Arguments,
) -> Result<Arguments, ToolError> {
    if validator.is_valid(&arguments) {
        return Ok(Arguments(arguments));
    }

    remove_rejected_nulls(validator, &mut arguments);
    let mistakes: Vec<_> = validator
        .iter_errors(&arguments)
        .take(MAX_MISTAKES)
        .map(|error| describe_mistake(&error))
        .collect();
    if mistakes.is_empty() {
        Ok(Arguments(arguments))
    } else {
        Err(ToolError::invalid_arguments(mistakes.join("; ")))
    }
}

/// Removes each argument that is a `null` which the schema rejects. Models send `null` for an
/// argument that they mean to leave out.
fn remove_rejected_nulls(validator: &Validator, arguments: &mut Value) {
    let rejected: Vec<_> = validator
        .iter_errors(arguments)
        .map(|error| error.instance_path().to_string())
        .collect();
    if let Value::Object(members) = arguments {
        members.retain(|name, value| !value.is_null() || !rejected.contains(&format!("/{name}")));
    }
}

fn describe_mistake(error: &ValidationError<'_>) -> String {
    let pointer = error.instance_path().to_string();
    let path = pointer.trim_start_matches('/');
    if path.is_empty() {
        let cause = error.masked_with("the arguments").to_string();
        return clip(&cause, MAX_MESSAGE_LENGTH).into_owned();
    }

    let value = error.instance().to_string();
    let cause = error
        .masked_with(clip(&value, MAX_VALUE_LENGTH))
        .to_string();
    format!(
        "argument {}: {}",
        quoted(&path.replace('/', ".")),
        clip(&cause, MAX_MESSAGE_LENGTH)
    )
}
