//! Lists and options as results, and the types of other crates.

use fixtures::tools::Point;
use toolnexus::__private::schemars;
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    Client, Content, FnTool, Message, Output, ToolSpec, Toolkit, ToolkitBuilder, Value, json, tool,
};

use super::{failure, tool_of};
use crate::code::script;
use crate::mcp::{legacy, modern, result};
use crate::support::{assert_has, mcp_and_a2a, serve};

#[tool]
fn points(count: i32) -> Result<Vec<Point>, String> {
    Ok((0..count).map(|x| Point { x, y: 0 }).collect())
}

#[tool]
fn nickname(name: Option<String>) -> Option<String> {
    name
}

#[tool]
fn origin(exists: bool) -> Option<Point> {
    exists.then_some(Point { x: 0, y: 0 })
}

fn builder() -> ToolkitBuilder {
    let builder = Toolkit::builder().function(points).function(nickname);
    builder.function(origin)
}

/// The name and the arguments of a call, and the text and the value that it gives.
fn calls() -> [(&'static str, Value, &'static str, Value); 7] {
    let point = json!({ "x": 0, "y": 0 });
    [
        (
            "points",
            json!({ "count": 1 }),
            r#"[{"x":0,"y":0}]"#,
            json!([point]),
        ),
        ("points", json!({ "count": 0 }), "[]", json!([])),
        ("nickname", json!({ "name": "Al" }), "Al", json!("Al")),
        ("nickname", json!({ "name": "null" }), "null", json!("null")),
        ("nickname", json!({}), "null", Value::Null),
        (
            "origin",
            json!({ "exists": true }),
            r#"{"x":0,"y":0}"#,
            point,
        ),
        ("origin", json!({ "exists": false }), "null", Value::Null),
    ]
}

#[tokio::test]
async fn each_revision_gets_the_same_text_and_the_value_in_its_own_form() {
    let server = serve(mcp_and_a2a(builder())).await;
    let url = server.url();

    for (name, arguments, text, value) in calls() {
        let params = json!({ "name": name, "arguments": arguments });
        let new = result(modern(url, "tools/call", params.clone())).await;
        let old = result(legacy(url, "tools/call", params)).await;

        let content = json!([{ "type": "text", "text": text }]);
        assert_eq!(new["content"], content);
        assert_eq!(old["content"], content);
        assert_eq!(new.get("structuredContent"), Some(&value));
        assert_eq!(old["structuredContent"], json!({ "result": value }));
    }
}

#[tokio::test]
async fn each_revision_gets_the_output_schema_in_its_own_form() {
    let server = serve(mcp_and_a2a(builder())).await;
    let url = server.url();

    let new = result(modern(url, "tools/list", json!({}))).await;
    let old = result(legacy(url, "tools/list", json!({}))).await;

    let types = [
        ("/anyOf/0/type", "string"),
        ("/anyOf/0/type", "object"),
        ("/type", "array"),
    ];
    for (position, (pointer, expected)) in types.into_iter().enumerate() {
        let schema = &new["tools"][position]["outputSchema"];
        let wrapper = &old["tools"][position]["outputSchema"];
        assert_eq!(schema.pointer(pointer), Some(&json!(expected)), "{schema}");
        assert_eq!(wrapper["type"], "object");
        assert_eq!(&wrapper["properties"]["result"], schema);
    }
}

#[tokio::test]
async fn code_a_model_and_the_bridge_read_the_same_text_and_a_script_gets_the_value() {
    let service = mcp_and_a2a(builder()).build().await.unwrap();
    let toolkit = service.toolkit();
    let bridge = a2a_client(&service, "/a2a/tools").await.unwrap();

    for (name, arguments, text, value) in calls() {
        let outcome = toolkit.execute(name, arguments.clone()).await;
        let model = ScriptedModel::new()
            .call(name, arguments.clone())
            .text("ok");
        Client::with_provider(model.clone())
            .run("Go.", toolkit)
            .await
            .unwrap();
        let call = Message::user(json!({ "tool": name, "arguments": arguments }));
        let code = script(&format!("return [await tools.{name}({arguments})]"));
        let scripted = toolkit.with_code_mode().execute("run_code", code).await;

        assert_eq!(outcome.text(), text);
        let request = model.requests().remove(1);
        assert_eq!(
            request
                .messages
                .last()
                .unwrap()
                .results()
                .next()
                .unwrap()
                .text,
            text
        );
        assert_eq!(bridge.send(call).await.unwrap().text(), text);
        assert_eq!(scripted.text(), json!([value]).to_string());
    }
}

#[tokio::test]
async fn a_closure_that_returns_a_list_fits_its_handwritten_schema() {
    let spec = ToolSpec::new("digits", "").with_output_schema(json!({ "type": "array" }));
    let builder = Toolkit::builder().tool(FnTool::new(spec, async |_, _| Ok(vec![1, 2])));

    let outcome = builder
        .build()
        .await
        .unwrap()
        .execute("digits", json!({}))
        .await;

    assert_eq!(outcome.text(), "[1,2]");
}

#[toolnexus::data]
struct Invoice {
    id: uuid::Uuid,
    due: chrono::NaiveDate,
    sent: jiff::Timestamp,
    link: url::Url,
    amount: rust_decimal::Decimal,
}

#[tool]
fn invoice(
    id: uuid::Uuid,
    due: chrono::NaiveDate,
    sent: jiff::Timestamp,
    link: url::Url,
    amount: rust_decimal::Decimal,
) -> Invoice {
    Invoice {
        id,
        due,
        sent,
        link,
        amount,
    }
}

fn invoice_arguments() -> Value {
    json!({
        "id": "67e55044-10b1-426f-9247-bb680e5fe0c8",
        "due": "2027-02-01",
        "sent": "2027-01-02T03:04:05Z",
        "link": "https://pay.example/7",
        "amount": "12345678901234567890.10",
    })
}

#[tokio::test]
async fn the_types_of_other_crates_pass_through_unchanged_and_have_their_formats() {
    let tool = tool_of(invoice).await;

    let outcome = tool.execute(invoice_arguments()).await;

    assert_eq!(outcome.text(), invoice_arguments().to_string());
    let properties = &tool.spec().input_schema()["properties"];
    for (name, format) in [
        ("id", "uuid"),
        ("due", "date"),
        ("sent", "date-time"),
        ("link", "uri"),
    ] {
        assert_eq!(properties[name]["format"], format);
    }
}

#[tokio::test]
async fn a_decimal_may_be_given_as_a_number() {
    let mut arguments = invoice_arguments();
    arguments["amount"] = json!(19.99);

    let outcome = tool_of(invoice).await.execute(arguments).await;

    assert_has(outcome.text(), &[r#""amount":"19.99""#]);
}

#[tokio::test]
async fn a_malformed_value_of_such_a_type_is_an_error_that_names_its_argument() {
    let tool = tool_of(invoice).await;
    for name in ["id", "due", "sent", "link", "amount"] {
        let mut arguments = invoice_arguments();
        arguments[name] = json!("soon");

        let error = failure(tool.execute(arguments).await);

        assert_has(error, &[&format!("argument `{name}`")]);
    }
}

#[tokio::test]
async fn the_error_for_a_malformed_date_shows_its_form() {
    let mut arguments = invoice_arguments();
    arguments["due"] = json!("01/02/2027");

    let error = failure(tool_of(invoice).await.execute(arguments).await);

    assert_has(error, &["argument `due`", "such as `2026-03-01`"]);
}

#[rustfmt::skip]
#[derive(
    Debug, // This comment ends with a brace: }
    serde::Serialize,
)]
/// A doc comment between the attributes.
#[derive(serde::Deserialize)] #[serde(rename_all = "camelCase")] #[toolnexus::data]
struct Seat {
    row_number: u8,
}

/// This one must not take the derives of the one before for its own.
#[toolnexus::data]
struct Ticket {
    seat: Seat,
}

#[tool]
fn issue(seat: Seat) -> Ticket {
    Ticket { seat }
}

#[tokio::test]
async fn data_works_below_the_derives_of_serde() {
    let arguments = json!({ "seat": { "rowNumber": 3 } });
    let tool = tool_of(issue).await;

    let outcome = tool.execute(arguments.clone()).await;

    assert_eq!(outcome.text(), arguments.to_string());
    assert_has(tool.spec().input_schema(), &["rowNumber"]);
}

/// This compiles only if `#[data]` leaves out the derives below it.
#[toolnexus::data]
#[derive(serde::Serialize, serde::Deserialize)]
struct Stub {
    number: u8,
}

#[tool]
fn tear(stub: Stub) -> Stub {
    stub
}

#[tokio::test]
async fn data_works_above_the_derives_of_serde() {
    let outcome = tool_of(tear)
        .await
        .execute(json!({ "stub": { "number": 3 } }))
        .await;

    assert_eq!(outcome.text(), r#"{"number":3}"#);
}

#[tokio::test]
async fn a_decimal_that_is_given_as_a_number_of_15_digits_is_exact() {
    let mut arguments = invoice_arguments();
    arguments["amount"] = json!(9_999_999_999_999.99);

    let outcome = tool_of(invoice).await.execute(arguments).await;

    assert_has(outcome.text(), &[r#""amount":"9999999999999.99""#]);
}

#[tool]
fn bounded(#[param(min = 1)] amount: rust_decimal::Decimal) -> String {
    amount.to_string()
}

#[tokio::test]
async fn a_bound_on_a_decimal_stops_start_up() {
    let built = Toolkit::builder().function(bounded).build().await;

    assert_has(built.unwrap_err(), &["has `min` on `amount`"]);
}

#[tokio::test]
async fn a_decimal_that_is_given_as_a_longer_number_is_rounded() {
    let mut arguments = invoice_arguments();
    arguments["amount"] = serde_json::from_str("1.000000000000000001").unwrap();

    let outcome = tool_of(invoice).await.execute(arguments).await;

    assert_has(outcome.text(), &[r#""amount":"1""#]);
}

#[tool]
fn word() -> String {
    "seven".into()
}

#[tool]
fn number() -> f64 {
    7.5
}

#[tool]
fn link() -> Content {
    Content::link("notes://7", "A note")
}

#[tool]
fn sound() -> Output {
    Output::from(Content::audio(b"wav", "audio/wav"))
}

#[tokio::test]
async fn a_string_a_number_a_link_and_a_sound_are_content_with_no_structure() {
    let builder = Toolkit::builder().function(word).function(number);
    let server = serve(mcp_and_a2a(builder.function(link).function(sound))).await;

    for (name, content) in [
        ("word", json!({ "type": "text", "text": "seven" })),
        ("number", json!({ "type": "text", "text": "7.5" })),
        (
            "link",
            json!({ "type": "resource_link", "uri": "notes://7", "name": "A note" }),
        ),
        (
            "sound",
            json!({ "type": "audio", "data": "d2F2", "mimeType": "audio/wav" }),
        ),
    ] {
        let called = result(modern(server.url(), "tools/call", json!({ "name": name }))).await;

        assert_eq!(called["content"], json!([content]));
        assert_eq!(called.get("structuredContent"), None, "{name}");
    }
}

#[derive(schemars::JsonSchema)]
#[toolnexus::data]
struct Voucher {
    code: u8,
}

#[tool]
fn redeem(voucher: Voucher) -> u8 {
    voucher.code
}

#[toolnexus::data]
#[derive(schemars::JsonSchema)]
struct Coupon {
    code: u8,
}

#[toolnexus::data]
#[derive(serde::Serialize, serde::Deserialize)]
struct Stamp {
    code: u8,
}

#[tool]
fn stamp(coupon: Coupon) -> Stamp {
    Stamp { code: coupon.code }
}

#[tokio::test]
async fn data_works_above_the_derive_of_a_schema_and_above_those_of_serde() {
    let arguments = json!({ "coupon": { "code": 3 } });

    let outcome = tool_of(stamp).await.execute(arguments).await;

    assert_eq!(outcome.text(), r#"{"code":3}"#);
}

#[tokio::test]
async fn data_works_below_the_derive_of_a_schema() {
    let arguments = json!({ "voucher": { "code": 3 } });

    assert_eq!(tool_of(redeem).await.execute(arguments).await.text(), "3");
}
