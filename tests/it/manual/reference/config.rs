//! `docs/reference/config.md`, and the configs that any page shows.

use std::collections::BTreeSet;
use std::path::Path;

use toolnexus::a2a::CardKey;
use toolnexus::llm::Profile;
use toolnexus::{Toolkit, Value, json};

use super::page::{Page, Row, code_in};
use super::{assert_same, private_key_in_pem};
use crate::support::{
    assert_has, builder, closed_port, http, mcp_and_a2a, names, program, reply, run, serve, write,
};

/// The blocks whose keys the schema does not describe.
const UNTYPED_BLOCKS: [&str; 2] = ["mcpServers.oauth", "builtins"];

/// A key of the schema: the JSON pointer of the object that has it, and its name. Blocks of one
/// type, such as `llm` and each of `models`, share their keys.
type Key = (String, String);

struct Schema(Value);

impl Schema {
    async fn read() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ended = run(&mut program(folder.path(), &["schema"]), "").await;
        Self(ended.json())
    }

    fn at(&self, pointer: &str) -> &Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// The keys of the objects that the schema at `pointer` allows, also within a list or a map.
    fn keys_at(&self, pointer: &str) -> Vec<Key> {
        let schema = self.at(pointer);
        if let Some(reference) = schema["$ref"].as_str() {
            return self.keys_at(reference.trim_start_matches('#'));
        }

        let mut keys = Vec::new();
        if let Some(properties) = schema["properties"].as_object() {
            let names = properties.keys().cloned();
            keys.extend(names.map(|name| (pointer.to_owned(), name)));
        }
        for keyword in ["items", "additionalProperties"] {
            if schema[keyword].is_object() {
                keys.extend(self.keys_at(&format!("{pointer}/{keyword}")));
            }
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            for index in 0..schema[keyword].as_array().map_or(0, Vec::len) {
                keys.extend(self.keys_at(&format!("{pointer}/{keyword}/{index}")));
            }
        }
        keys
    }

    /// Every key, apart from those of the limits, which have a page of their own.
    fn all_keys(&self) -> BTreeSet<Key> {
        let mut keys = BTreeSet::new();
        let mut unvisited = self.keys_at("");
        while let Some(key) = unvisited.pop() {
            if key.0 != "/definitions/Limits" && keys.insert(key.clone()) {
                unvisited.extend(self.keys_at(&pointer_to(&key)));
            }
        }
        keys
    }

    /// The key for each part of a path such as `toolnexus.auth.jwt`.
    fn keys_along(&self, path: &str) -> Vec<Key> {
        let mut keys = Vec::new();
        for name in path.split('.') {
            let parent = keys.last().map(pointer_to).unwrap_or_default();
            let key = self.keys_at(&parent).into_iter().find(|key| key.1 == name);
            keys.push(key.unwrap_or_else(|| panic!("the schema has no `{path}`")));
        }
        keys
    }
}

fn pointer_to((object, name): &Key) -> String {
    format!("{object}/properties/{name}")
}

fn key_rows() -> Vec<Row> {
    Page::reference("config").rows(&["Key", "Type", "Default"])
}

fn block_of(row: &Row) -> &str {
    row.heading.trim_matches('`')
}

/// The rows of the keys that the schema describes, each with the key's whole path.
fn typed_rows() -> Vec<(String, Row)> {
    let rows = key_rows().into_iter();
    rows.filter(|row| !UNTYPED_BLOCKS.contains(&block_of(row)))
        .map(|row| (format!("{}.{}", block_of(&row), row.name()), row))
        .collect()
}

#[tokio::test]
async fn every_key_of_the_schema_is_listed() {
    let schema = Schema::read().await;

    let mut on_page = BTreeSet::new();
    for block in Page::reference("config").headings().flat_map(code_in) {
        on_page.extend(schema.keys_along(block));
    }
    for (path, _) in typed_rows() {
        on_page.extend(schema.keys_along(&path));
    }

    assert_same(&on_page, &schema.all_keys());
}

#[tokio::test]
async fn each_default_that_the_schema_states_is_the_one_on_the_page() {
    let schema = Schema::read().await;

    for (path, row) in typed_rows() {
        let key = schema.keys_along(&path).pop().unwrap();
        let shown = row.cell(2).trim_matches('`');

        match &schema.at(&pointer_to(&key))["default"] {
            Value::Bool(default) => assert_eq!(shown, default.to_string(), "{path}"),
            Value::String(default) if !default.is_empty() => assert_eq!(shown, default, "{path}"),
            _ => {}
        }
    }
}

#[test]
fn the_defaults_of_a_profile_are_those_on_the_page() {
    let defaults = serde_json::to_value(Profile::default()).unwrap();

    let rows = key_rows().into_iter();
    for row in rows.filter(|row| block_of(row) == "toolnexus.llm.profileOverrides") {
        let expected = match row.cell(2) {
            "" => json!({}),
            "All" => code_in(row.cell(3)).collect(),
            // This default depends on the style, and so the profile has none.
            "On in the style `anthropic`" => Value::Null,
            code => {
                let code = code.trim_matches('`');
                code.parse().unwrap_or_else(|_| json!(code))
            }
        };
        assert_eq!(defaults[row.name()], expected, "{}", row.name());
    }
}

#[test]
fn each_method_that_is_named_for_a_key_of_a_model_is_public() {
    let listing = include_str!("../../../api/public.txt");
    let has = |owner: &str, method: &str| {
        let owner = owner.trim_start_matches("Model");
        listing.contains(&format!("llm::{owner}: pub fn {method}("))
    };

    let rows = key_rows().into_iter();
    for row in rows.filter(|row| block_of(row) == "toolnexus.llm") {
        if let Some((owner, method)) = row.cell(4).trim_matches('`').split_once("::") {
            assert!(has(owner, method), "{owner}::{method}");
        } else if row.name() != "toolChoice.tool" {
            let mut method = row.name().trim_end_matches("Ms").to_owned();
            for capital in 'A'..='Z' {
                method = method.replace(capital, &format!("_{}", capital.to_lowercase()));
            }
            assert!(has("ModelClient", &method), "ModelClient::{method}");
        }
    }
}

/// Runs `check --offline` on `config` in `folder`, and returns what it says about the file.
async fn problems_with(config: &str, folder: &Path, variables: &[(String, String)]) -> String {
    write(folder, "mcp.json", config);
    let mut command = program(folder, &["check", "--offline", "--json"]);
    let report = run(command.envs(variables.to_vec()), "").await.json();

    let mut problems = String::new();
    for problem in report["problems"].as_array().unwrap() {
        let message = problem["message"].as_str().unwrap();
        // Any other problem is about what is around the file, such as the tools of the fixture.
        if message.starts_with("mcp.json") || message.starts_with("`toolnexus.") {
            problems += &format!("{message}\n");
        }
    }
    problems
}

/// Asserts that the reader knows each of `keys` in the object at `pointer` in `config`.
async fn assert_known(mut config: Value, pointer: &str, keys: &[&str]) {
    let object = config.pointer_mut(pointer).unwrap();
    for key in keys.iter().chain(&["unheardOf"]) {
        object[*key] = "x".into();
    }
    let folder = tempfile::tempdir().unwrap();

    let problems = problems_with(&format!("{config:#}"), folder.path(), &[]).await;

    let unknown = problems.lines().filter(|it| it.contains("is not known"));
    let unknown: Vec<_> = unknown.collect();
    assert_eq!(unknown.len(), 1, "{unknown:#?}");
    assert_has(unknown[0], &["unheardOf"]);
}

#[tokio::test]
async fn the_reader_knows_each_key_that_is_listed_for_oauth() {
    let rows = key_rows();
    let of_oauth = rows.iter().filter(|it| block_of(it) == "mcpServers.oauth");
    let mut keys: Vec<_> = of_oauth.map(Row::name).collect();
    keys.extend(["scope", "grantType", "tokenEndpoint"]);
    let config = json!({ "mcpServers": { "a": { "url": closed_port(), "oauth": {} } } });

    assert_known(config, "/mcpServers/a/oauth", &keys).await;
}

#[tokio::test]
async fn the_reader_knows_each_other_spelling_of_a_servers_key() {
    let rows = Page::reference("config").rows(&["For", "Also accepted"]);
    let spellings = rows.iter().flat_map(|row| code_in(row.cell(1)));
    let keys: Vec<_> = spellings.filter(|it| !it.contains(['.', '{'])).collect();

    assert_known(json!({ "mcpServers": { "a": {} } }), "/mcpServers/a", &keys).await;
}

#[tokio::test]
async fn the_built_in_tools_are_those_that_are_listed() {
    let toolkit = Toolkit::builder().config(json!({ "builtins": true }));
    let names = names(&toolkit.build().await.unwrap());

    let rows = key_rows();
    let row = rows.iter().find(|row| block_of(row) == "builtins").unwrap();
    let (_, listed) = row.cell(3).split_once("The names are").unwrap();
    let listed = code_in(listed).map(str::to_owned);

    assert_same(&listed.collect(), &names.into_iter().collect());
}

/// Whether a block of JSON is a whole config, and not a part of one or some other document.
fn is_config(block: &str) -> bool {
    let Ok(json) = block.parse::<Value>() else {
        // A config may have comments.
        return block.starts_with('{') && block.contains("\"mcpServers\"");
    };
    let blocks = ["mcpServers", "agents", "mcpServer", "a2a", "toolnexus"];
    blocks.iter().any(|key| json[key].is_object()) || !json["builtins"].is_null()
}

/// What stands between each `opening` in `text` and the next closing brace.
fn references<'a>(text: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = text.split(opening).skip(1);
    starts.filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// A value for each variable that `config` reads with no default, of the kind that its name
/// suggests.
fn variables_for(config: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for name in references(config, "${") {
        let value = if name.contains(char::is_lowercase) || name.contains(':') {
            continue;
        } else if name.contains("DATABASE") {
            "sqlite:tasks.db".to_owned()
        } else if ["URL", "PROXY", "ISSUER"]
            .iter()
            .any(|it| name.ends_with(it))
        {
            closed_port()
        } else {
            format!("a-long-and-random-secret-value-for-{name}")
        };
        variables.push((name.to_owned(), value));
    }
    variables
}

/// Writes the files that `config` reads into `folder`, and returns the config with their new paths.
fn with_files_in(folder: &Path, config: &str) -> String {
    let private_key = private_key_in_pem();
    let public_key = CardKey::from_pem(&private_key).unwrap().public_jwk();
    let mut moved = config.to_owned();
    for path in references(config, "{file:") {
        let name = path.rsplit('/').next().unwrap();
        let content = match name.rsplit('.').next() {
            Some("pem") => private_key.clone(),
            Some("pub") => public_key.to_string(),
            _ => format!("a-long-and-random-secret-value-in-{name}"),
        };
        write(folder, name, content);
        moved = moved.replace(&format!("{{file:{path}}}"), &format!("{{file:{name}}}"));
    }
    moved
}

#[tokio::test]
async fn every_config_in_the_manual_is_read_with_no_remark() {
    let mut count = 0;
    let mut remarks = String::new();

    for page in Page::all() {
        let blocks = [page.blocks("json"), page.blocks("jsonc")].concat();
        for config in blocks.into_iter().filter(|block| is_config(block)) {
            let folder = tempfile::tempdir().unwrap();
            let config = with_files_in(folder.path(), config);

            let problems = problems_with(&config, folder.path(), &variables_for(&config)).await;

            count += 1;
            // No certificate is at hand, so the file that a page names is missing.
            for problem in problems.lines().filter(|it| !it.contains(".caFile`")) {
                remarks += &format!("{}: {problem}\n", page.path.display());
            }
        }
    }

    assert!(count > 10, "only {count} configs were found");
    assert!(remarks.is_empty(), "{remarks}");
}

#[tokio::test]
async fn a_later_file_replaces_the_tokens_and_adds_to_the_hosts_and_the_limits() {
    let earlier = json!({ "toolnexus": {
        "auth": { "tokens": { "ann": "ann-token" } },
        "allowedHosts": ["first.test"],
        "limits": { "requestBytes": 100 },
    }});
    let later = json!({ "toolnexus": {
        "auth": { "tokens": { "bob": "bob-token" } },
        "allowedHosts": ["second.test"],
        "limits": { "hops": 3 },
    }});
    let server = serve(mcp_and_a2a(builder().config(earlier).config(later))).await;
    let status = async |token: &str, host: &str, bytes: usize| {
        let request = http().post(format!("{}/mcp", server.url()));
        let ping = format!("{:bytes$}", r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
        let request = request.bearer_auth(token).header("host", host).body(ping);
        reply(request).await.0
    };

    assert_eq!(status("ann-token", "first.test", 50).await, 401);
    assert_eq!(status("bob-token", "first.test", 50).await, 200);
    assert_eq!(status("bob-token", "second.test", 50).await, 200);
    assert_eq!(status("bob-token", "second.test", 200).await, 413);
}
