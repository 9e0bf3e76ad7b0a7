//! Writes TypeScript declarations of tools from their JSON Schemas.
//!
//! The declarations are for a model to read, and the schemas still decide what a tool accepts. So
//! what TypeScript cannot say becomes a comment or `unknown`, and is never an error.

use serde_json::{Map, Value};

use crate::support::json::to_json;
use crate::support::schema::referent;
use crate::tool::ToolSpec;

const UNKNOWN: &str = "unknown";
/// The result of a tool with no output schema, which may still give structured content.
const UNDECLARED_RESULT: &str = "string | object";
/// References can make a small schema stand for a huge type. Past these bounds it is `unknown`.
const MAX_DEPTH: usize = 24;
const MAX_WORK_BYTES: usize = 128 * 1024;
/// What a schema counts as towards [`MAX_WORK_BYTES`], beside its text.
const SCHEMA_BYTES: usize = 16;
/// The keywords that are shown as tags in a comment.
const TAGS: [&str; 11] = [
    "default",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// Declares `tools` with these methods, unless that takes more than `max_chars` characters.
pub(in crate::toolkit) fn declare_within(specs: &[&ToolSpec], max_chars: usize) -> Option<String> {
    let mut methods = String::new();
    let mut chars = 0;
    for spec in specs {
        let method = method(spec);
        chars += method.chars().count();
        if chars > max_chars {
            return None;
        }
        methods += &method;
    }
    Some(tools_object(&methods))
}

/// Declares `tools` with this one method.
pub(in crate::toolkit) fn declare(spec: &ToolSpec) -> String {
    tools_object(&method(spec))
}

fn tools_object(methods: &str) -> String {
    format!("declare const tools: {{\n{methods}}};")
}

fn method(spec: &ToolSpec) -> String {
    let input = spec.input_schema();
    let arguments = Writer::type_of(input);
    let result = spec.output_schema().map(Writer::type_of);
    let result = result.as_deref().unwrap_or(UNDECLARED_RESULT);

    let has_no_requirement =
        ["required", "$ref", "allOf", "anyOf", "oneOf"]
            .iter()
            .all(|keyword| {
                input
                    .get(keyword)
                    .is_none_or(|it| *it == Value::Array(Vec::new()))
            });
    let mark = if has_no_requirement { "?" } else { "" };
    // Without quotes, a method called `new` would declare a constructor.
    let name = match spec.name() {
        "new" => to_json("new"),
        name => property_name(name),
    };
    let comment = comment(spec.description(), 1);
    format!("{comment}  {name}(args{mark}: {arguments}): Promise<{result}>;\n")
}

/// A type, with what it takes to use it within another.
struct Type {
    text: String,
    /// True for a union or an intersection, which needs parentheses as an operand.
    has_operator: bool,
}

impl Type {
    fn simple(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            has_operator: false,
        }
    }

    fn into_operand(self) -> String {
        if self.has_operator {
            format!("({})", self.text)
        } else {
            self.text
        }
    }

    fn union(types: impl IntoIterator<Item = Self>) -> Self {
        let mut types: Vec<_> = types.into_iter().collect();
        types.dedup_by(|one, other| one.text == other.text);
        if types.len() <= 1 {
            return types.pop().unwrap_or_else(|| Self::simple("never"));
        }
        let texts: Vec<_> = types.into_iter().map(|it| it.text).collect();
        Self {
            text: texts.join(" | "),
            has_operator: true,
        }
    }

    fn intersection(mut types: Vec<Self>) -> Self {
        types.retain(|it| it.text != UNKNOWN);
        if types.len() <= 1 {
            return types.pop().unwrap_or_else(|| Self::simple(UNKNOWN));
        }
        let operands: Vec<_> = types.into_iter().map(Self::into_operand).collect();
        Self {
            text: operands.join(" & "),
            has_operator: true,
        }
    }
}

/// Writes the type of one schema.
struct Writer<'a> {
    root: &'a Value,
    /// The schemas that are being written, outermost first.
    open: Vec<&'a Value>,
    indent: usize,
    work_bytes: usize,
}

impl<'a> Writer<'a> {
    fn type_of(root: &'a Value) -> String {
        let mut writer = Self {
            root,
            open: Vec::new(),
            indent: 1,
            work_bytes: 0,
        };
        writer.write(root).text
    }

    fn write(&mut self, schema: &'a Value) -> Type {
        self.work_bytes += SCHEMA_BYTES;
        let is_recursive = self.open.iter().any(|open| std::ptr::eq(*open, schema));
        if is_recursive || self.open.len() >= MAX_DEPTH || self.work_bytes > MAX_WORK_BYTES {
            return Type::simple(UNKNOWN);
        }
        if *schema == false {
            return Type::simple("never");
        }

        // A value must meet every keyword of its schema.
        self.open.push(schema);
        let mut parts = vec![self.own_type(schema)];
        if let Some(target) = referent(self.root, schema) {
            parts.push(self.write(target));
        }
        for keyword in ["anyOf", "oneOf"] {
            if let Some(choices) = schema[keyword].as_array() {
                parts.push(Type::union(choices.iter().map(|it| self.write(it))));
            }
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            parts.push(self.write(part));
        }
        self.open.pop();
        Type::intersection(parts)
    }

    /// Returns the type that `const`, `enum` or `type` gives.
    fn own_type(&mut self, schema: &'a Value) -> Type {
        if let Some(value) = schema.get("const") {
            return self.literal(value);
        }
        if let Some(values) = schema["enum"].as_array() {
            return Type::union(values.iter().map(|value| self.literal(value)));
        }
        match &schema["type"] {
            Value::String(name) => self.named_type(name, schema),
            Value::Array(names) => {
                let names = names.iter().filter_map(Value::as_str);
                Type::union(names.map(|name| self.named_type(name, schema)))
            }
            _ if schema.get("properties").is_some() => self.object(schema),
            _ if schema.get("items").is_some() => self.array(schema),
            _ => Type::simple(UNKNOWN),
        }
    }

    fn literal(&mut self, value: &Value) -> Type {
        let json = to_json(value);
        self.work_bytes += json.len();
        Type::simple(json)
    }

    fn named_type(&mut self, name: &str, schema: &'a Value) -> Type {
        match name {
            "string" | "number" | "boolean" | "null" => Type::simple(name),
            "integer" => Type::simple("number"),
            "array" => self.array(schema),
            "object" => self.object(schema),
            _ => Type::simple(UNKNOWN),
        }
    }

    fn array(&mut self, schema: &'a Value) -> Type {
        // Older drafts write the items of a tuple as `items`.
        let tuple = schema["prefixItems"]
            .as_array()
            .or(schema["items"].as_array());
        let Some(items) = tuple else {
            return Type::simple(self.write(&schema["items"]).into_operand() + "[]");
        };
        let items: Vec<_> = items.iter().map(|item| self.write(item).text).collect();
        Type::simple(format!("[{}]", items.join(", ")))
    }

    fn object(&mut self, schema: &'a Value) -> Type {
        let others = &schema["additionalProperties"];
        let mut parts = Vec::new();
        match schema["properties"].as_object() {
            Some(properties) => parts.push(self.members(properties, &schema["required"])),
            None if *others == false => return Type::simple("{}"),
            None => {}
        }
        if others.is_object() || parts.is_empty() {
            let values = self.write(others).text;
            parts.push(Type::simple(format!("Record<string, {values}>")));
        }
        Type::intersection(parts)
    }

    /// Writes an object type, on one line unless a member has a comment or several lines.
    fn members(&mut self, properties: &'a Map<String, Value>, required: &Value) -> Type {
        let required = required.as_array().map(Vec::as_slice).unwrap_or_default();
        self.indent += 1;
        let mut members = Vec::new();
        for (name, property) in properties {
            if self.work_bytes > MAX_WORK_BYTES {
                members.push((String::new(), format!("[more: string]: {UNKNOWN}")));
                break;
            }
            let comment = comment(&self.describe(property), self.indent);
            self.work_bytes += name.len() + comment.len();
            let is_required = required.iter().any(|it| it == name);
            let mark = if is_required { "" } else { "?" };
            let member = format!(
                "{}{mark}: {}",
                property_name(name),
                self.write(property).text
            );
            members.push((comment, member));
        }
        self.indent -= 1;

        if members.is_empty() {
            return Type::simple("{}");
        }
        let is_short =
            |(comment, member): &(String, String)| comment.is_empty() && !member.contains('\n');
        if members.iter().all(is_short) {
            let members: Vec<_> = members.into_iter().map(|(_, member)| member).collect();
            return Type::simple(format!("{{ {} }}", members.join("; ")));
        }
        let margin = margin(self.indent);
        let line = |(comment, member)| format!("{comment}{margin}  {member};\n");
        let lines: String = members.into_iter().map(line).collect();
        Type::simple(format!("{{\n{lines}{margin}}}"))
    }

    /// Returns the description of a property, and a tag for each constraint that its type lacks.
    fn describe(&self, property: &'a Value) -> String {
        let referent = referent(self.root, property);
        let get = |keyword| property.get(keyword).or_else(|| referent?.get(keyword));
        let description = get("description").and_then(Value::as_str);
        let mut pieces = Vec::from_iter(description.map(str::to_owned));
        for keyword in TAGS {
            if let Some(value) = get(keyword).filter(|value| !value.is_null()) {
                pieces.push(format!("@{keyword} {value}"));
            }
        }
        pieces.join(" ")
    }
}

/// Returns the lines of a doc comment, or nothing if `text` is blank.
fn comment(text: &str, indent: usize) -> String {
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    let margin = margin(indent);
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let text = lines.join(&format!("\n{margin} * ")).replace("*/", "*\\/");
    format!("{margin}/** {text} */\n")
}

fn margin(indent: usize) -> String {
    "  ".repeat(indent)
}

fn property_name(name: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
    if name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word) {
        name.to_owned()
    } else {
        to_json(name)
    }
}
