//! The TypeScript that a model is shown for a tool's schemas.

use tokio::process::Command;
use toolnexus::{FnTool, ToolSpec, Toolkit, Value, json};

use super::shop::toolkit;
use crate::interop::variable;
use crate::support::{assert_has, write};

/// Schemas, each with its type, a value of that type and a value of another.
fn cases() -> Vec<(Value, &'static str, &'static str, &'static str)> {
    let string = json!({ "type": "string" });
    let a = json!({ "properties": { "a": string }, "required": ["a"] });
    let b = json!({ "properties": { "b-1": { "type": "boolean" } } });
    let either = json!([string, { "type": "null" }]);
    vec![
        (
            json!({ "type": ["integer", "number", "null"] }),
            "number | null",
            "1",
            "'1'",
        ),
        (
            json!({ "enum": ["a\"", 1, null] }),
            r#""a\"" | 1 | null"#,
            "1",
            "2",
        ),
        (json!({ "const": "*/" }), r#""*/""#, "'*/'", "''"),
        (
            json!({ "items": { "anyOf": either } }),
            "(string | null)[]",
            "[null]",
            "null",
        ),
        (json!({ "type": "array" }), "unknown[]", "[1]", "1"),
        (
            json!({ "type": "array", "prefixItems": either }),
            "[string, null]",
            "['', null]",
            "['']",
        ),
        (
            json!({ "type": "object" }),
            "Record<string, unknown>",
            "{ a: 1 }",
            "1",
        ),
        (
            json!({ "type": "object", "additionalProperties": string }),
            "Record<string, string>",
            "{ a: '' }",
            "{ a: 1 }",
        ),
        (
            json!({ "allOf": [a], "oneOf": [b, { "const": 1 }] }),
            r#"({ "b-1"?: boolean } | 1) & { a: string }"#,
            "{ a: '', 'b-1': true }",
            "{}",
        ),
        (
            json!({ "$ref": "#/$defs/node" }),
            "{ next?: unknown }",
            "{ next: {} }",
            "1",
        ),
        (json!(false), "never", "null as never", "1"),
    ]
}

/// Returns the declaration of a tool `name` whose argument `it` has this schema.
async fn declare(name: &str, argument: &Value, definitions: Value) -> String {
    let schema =
        json!({ "properties": { "it": argument }, "required": ["it"], "$defs": definitions });
    let spec = ToolSpec::new(name, "Ends a comment: */\n\nand goes on.").with_input_schema(schema);
    let tool = FnTool::new(spec, async |_, _| Ok(()));
    let toolkit = Toolkit::builder().tool(tool).build().await.unwrap();
    describe(&toolkit.with_code_mode(), name).await
}

async fn describe(toolkit: &Toolkit, name: &str) -> String {
    let described = toolkit.execute("describe_tool", json!({ "name": name }));
    described.await.text()
}

fn node() -> Value {
    json!({ "node": { "properties": { "next": { "$ref": "#/$defs/node" } } } })
}

#[tokio::test]
async fn a_function_is_declared_with_its_docs_and_the_type_of_its_result() {
    let toolkit = toolkit().await;

    assert_eq!(
        describe(&toolkit, "add").await,
        "declare const tools: {
  /** Add two integers. */
  add(args: {
    /** The first addend. */
    a: number;
    b: number;
  }): Promise<string | object>;
};"
    );
    assert_has(describe(&toolkit, "whoami").await, &["whoami(args?: {})"]);
    assert_has(
        describe(&toolkit, "flip").await,
        &["): Promise<{\n    /** Eastwards.", "y: number;\n  }>;"],
    );
}

#[tokio::test]
async fn each_kind_of_schema_has_its_type() {
    for (schema, expected, ..) in cases() {
        let declared = declare("t", &schema, node()).await;

        assert_has(declared, &[&format!("t(args: {{ it: {expected} }})")]);
    }
}

#[tokio::test]
async fn what_a_type_cannot_say_is_a_comment_or_unknown() {
    let bounded = json!({ "type": "integer", "description": "Cents.", "minimum": 1, "default": 5 });
    assert_has(
        declare("a.b", &bounded, node()).await,
        &[
            "\"a.b\"(args",
            "/** Cents. @default 5 @minimum 1 */",
            "*\\/\n   * and goes on. */",
        ],
    );

    for odd in [
        json!(true),
        json!(7),
        json!({ "type": 7 }),
        json!({ "$ref": "other.json" }),
    ] {
        assert_has(declare("t", &odd, node()).await, &["{ it: unknown }"]);
    }
}

#[tokio::test]
async fn a_percent_encoded_reference_is_declared_as_what_it_leads_to() {
    let reference = json!({ "$ref": "#/$defs/Id%3CUser%3E" });
    let definitions = json!({ "Id<User>": { "type": "string" } });

    assert_has(
        declare("t", &reference, definitions).await,
        &["{ it: string }"],
    );
}

#[tokio::test]
async fn a_schema_that_doubles_at_each_reference_has_a_declaration_of_bounded_size() {
    let level = |number: usize| {
        let next = json!({ "$ref": format!("#/$defs/{}", number + 1) });
        let schema =
            json!({ "description": "x".repeat(500), "properties": { "a": next, "b": next } });
        (number.to_string(), schema)
    };

    let declared = declare(
        "t",
        &json!({ "$ref": "#/$defs/0" }),
        (0..60).map(level).collect(),
    )
    .await;

    assert!(declared.len() < 200_000, "{}", declared.len());
}

#[tokio::test]
#[ignore = "needs the compiler that tests/interop/code installs"]
async fn typescript_accepts_the_values_that_fit_a_declaration_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut compiler = Command::new(variable("TSC"));
    compiler.args(["--strict", "--noEmit", "--target", "es2024"]);
    let names = ["new", "delete", "a.b-c", "1st"].iter().cycle();
    for (number, (case, name)) in cases().into_iter().zip(names).enumerate() {
        let (schema, _, right, wrong) = case;
        let source = format!(
            "export {{}};\n{}\ntools['{name}']({{ it: {right} }});\n\
             // @ts-expect-error\ntools['{name}']({{ it: {wrong} }});\n",
            declare(name, &schema, node()).await
        );
        compiler.arg(write(folder.path(), &format!("{number}.ts"), source));
    }

    let output = compiler.current_dir(folder.path()).output().await.unwrap();

    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
}
