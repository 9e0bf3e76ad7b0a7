//! Checks arguments against a schema that no Rust type stands behind.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::Value;

use super::{Arguments, ToolError, ToolSpec};
use crate::support::messages::{clip, quoted};

/// Mistakes that one refusal names.
const MAX_SHOWN: usize = 5;

/// It is compiled on first use, since most tools of a large toolkit are never called.
#[derive(Default)]
pub(crate) struct Validation(OnceLock<Result<Validator, String>>);

/// Checks a value against a schema from [`exact_of`](crate::schema::exact_of).
pub(crate) fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    let options = jsonschema::options().should_validate_formats(true);
    let validator = options.build(schema).map_err(|error| error.to_string())?;
    validator.validate(value).map_err(|error| {
        let cause = error.masked_with("the value").to_string();
        match error.instance_path().to_string().as_str() {
            "" => clip(&cause, 300).into_owned(),
            path => format!("at {}, {}", quoted(path), clip(&cause, 300)),
        }
    })
}

impl Validation {
    /// Why the schema cannot be used, if so. A reference to another document is never fetched.
    pub(crate) fn compile(&self, spec: &ToolSpec) -> Result<&Validator, &String> {
        let invalid = |error: jsonschema::ValidationError<'_>| {
            format!(
                "the schema of `{}` is invalid: {}",
                spec.name(),
                clip(&error.to_string(), 300)
            )
        };
        self.0
            .get_or_init(|| jsonschema::validator_for(spec.input_schema()).map_err(invalid))
            .as_ref()
    }

    /// Models send `null` for an argument that they mean to leave out, so one that does not fit is
    /// taken out.
    pub(crate) fn check(
        &self,
        spec: &ToolSpec,
        Arguments(mut arguments): Arguments,
    ) -> Result<Arguments, ToolError> {
        let validator = self.compile(spec).map_err(ToolError::new)?;
        if validator.is_valid(&arguments) {
            return Ok(Arguments(arguments));
        }
        let unfit: Vec<_> = validator
            .iter_errors(&arguments)
            .map(|error| error.instance_path().to_string())
            .collect();
        if let Value::Object(members) = &mut arguments {
            members.retain(|name, value| !value.is_null() || !unfit.contains(&format!("/{name}")));
        }
        let describe = |error: jsonschema::ValidationError<'_>| match error
            .instance_path()
            .to_string()
            .trim_start_matches('/')
        {
            "" => clip(&error.masked_with("the arguments").to_string(), 300).into_owned(),
            path => format!(
                "argument {}: {}",
                quoted(&path.replace('/', ".")),
                clip(
                    &error
                        .masked_with(clip(&error.instance().to_string(), 80))
                        .to_string(),
                    300
                )
            ),
        };
        let mistakes: Vec<_> = validator
            .iter_errors(&arguments)
            .take(MAX_SHOWN)
            .map(describe)
            .collect();
        if mistakes.is_empty() {
            Ok(Arguments(arguments))
        } else {
            Err(ToolError::invalid_arguments(mistakes.join("; ")))
        }
    }
}
