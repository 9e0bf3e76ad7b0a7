//! `docs/reference/routes.md`.

use std::collections::{BTreeMap, BTreeSet};

use axum::Router;
use fixtures::agents::Echo;
use reqwest::{Method, RequestBuilder};
use toolnexus::{App, Value, json};

use super::page::{Page, code_in};
use super::{assert_same, private_key_in_pem};
use crate::support::{builder, http, mcp_and_a2a, reply, serve, spawn, wait_until};

const TOKEN: &str = "mike-token";

/// An app that has a use for every route.
async fn app_with_every_route() -> App {
    let issuer = spawn(Router::new()).await;
    let config = json!({ "toolnexus": {
        "auth": {
            "tokens": { "mike": TOKEN },
            "jwt": { "issuer": issuer, "audience": "tools" },
        },
        "endpoints": { "sums": ["add"] },
        "cardKeys": private_key_in_pem(),
        "console": true,
    }});
    mcp_and_a2a(builder().agent_of::<Echo>().config(config)).serve_approvals()
}

/// A route as the page lists it.
struct Route {
    path: String,
    methods: Vec<Method>,
    /// The third cell of its row.
    remark: String,
}

impl Route {
    /// The routes in the table whose third column has the title `remark`.
    fn listed(remark: &str) -> Vec<Self> {
        let mut routes = Vec::new();
        for row in Page::reference("routes").rows(&["Path", "Methods", remark]) {
            for path in code_in(row.cell(0)) {
                let methods = row.cell(1).split(", ");
                routes.push(Self {
                    path: path.to_owned(),
                    methods: methods.map(|name| name.parse().unwrap()).collect(),
                    remark: row.cell(2).to_owned(),
                });
            }
        }
        routes
    }

    fn request(&self, url: &str, method: &Method) -> RequestBuilder {
        let path = self
            .path
            .replace("{agent}", "echo")
            .replace("{endpoint}", "sums")
            .replace(['{', '}'], "");
        http().request(method.clone(), format!("{url}{path}"))
    }
}

/// The paths of `router`. axum shows them only in its debug output, as `RouteId(1): "/path"`.
fn paths_of(router: &Router) -> BTreeSet<String> {
    let debug = format!("{router:?}");
    let quoted = debug.split("): \"").skip(1);
    quoted
        .map(|rest| rest.split_once('"').unwrap().0.to_owned())
        .filter(|path| !path.contains("__private__"))
        .collect()
}

#[tokio::test]
async fn every_route_is_listed() {
    let router = app_with_every_route().await.router().await.unwrap();
    let mut in_program = BTreeSet::new();
    for path in paths_of(&router) {
        if path == "/a2a/{*path}" {
            in_program.extend(["/a2a/{agent}".to_owned(), "/a2a/tools".to_owned()]);
        } else if path == "/" {
            in_program.insert(path);
        } else if !path.starts_with("/console/") {
            in_program.insert(path.trim_end_matches('/').to_owned());
        }
    }

    let on_page = Route::listed("Who may call").into_iter();

    assert_same(&on_page.map(|route| route.path).collect(), &in_program);
}

#[tokio::test]
async fn each_path_takes_exactly_the_methods_that_are_listed() {
    let server = serve(app_with_every_route().await).await;
    let mut routes = Route::listed("Who may call");
    routes.extend(Route::listed("Operation"));

    for route in &routes {
        for method in [Method::GET, Method::POST, Method::DELETE, Method::PUT] {
            let mut request = route.request(server.url(), &method).bearer_auth(TOKEN);
            // Without a session, MCP takes only POST.
            if route.path.starts_with("/mcp") && method != Method::PUT {
                request = request.header("mcp-session-id", "unknown");
            }

            let response = request.send().await.unwrap();

            let mut rows = routes.iter().filter(|other| other.path == route.path);
            let is_listed = rows.any(|row| row.methods.contains(&method));
            let status = response.status();
            assert_eq!(status != 405, is_listed, "{method} {}", route.path);
            if status == 404 {
                let body = response.text().await.unwrap();
                let is_unknown = body.is_empty() || body.contains("at this path");
                assert!(!is_unknown, "{method} {}: {body}", route.path);
            }
        }
    }
}

#[tokio::test]
async fn only_the_routes_for_anyone_answer_without_credentials() {
    let server = serve(app_with_every_route().await).await;

    for route in Route::listed("Who may call") {
        let (status, _) = reply(route.request(server.url(), &route.methods[0])).await;

        let is_open = route.remark.starts_with("Anyone");
        assert_eq!(status != 401, is_open, "{}: {status}", route.path);
    }
}

#[tokio::test]
async fn every_route_but_the_probes_checks_host_and_origin() {
    let server = serve(app_with_every_route().await).await;

    for route in Route::listed("Who may call") {
        for (header, value) in [("host", "other.test"), ("origin", "https://other.test")] {
            let request = route.request(server.url(), &route.methods[0]);

            let (status, _) = reply(request.bearer_auth(TOKEN).header(header, value)).await;

            let is_probe = ["/healthz", "/readyz"].contains(&route.path.as_str());
            let expected = if is_probe { 200 } else { 403 };
            assert_eq!(status, expected, "{} with {header}", route.path);
        }
    }
}

/// One `curl` of the page, with the output that its comments show.
struct Example {
    path: String,
    body: Option<String>,
    output: String,
}

impl Example {
    /// The examples whose paths start with one of `prefixes`, in the order of the page.
    fn below(prefixes: &[&str]) -> Vec<Self> {
        let page = Page::reference("routes");
        let script = page.blocks("sh").concat().replace("\\\n", "");
        let mut examples = Vec::<Self>::new();
        for line in script.lines() {
            if let Some(output) = line.strip_prefix('#') {
                examples.last_mut().unwrap().output += output.trim();
                continue;
            }
            let command = line.strip_prefix("curl $URL").expect(line);
            examples.push(Self {
                path: command.split(' ').next().unwrap().to_owned(),
                body: command.split('\'').nth(1).map(str::to_owned),
                output: String::new(),
            });
        }
        examples.retain(|it| prefixes.iter().any(|prefix| it.path.starts_with(prefix)));
        assert!(!examples.is_empty());
        examples
    }
}

/// Sends each example, and compares the response with its output, in which `…` matches anything.
async fn follow(url: &str, examples: &[Example]) {
    const PLACEHOLDERS: [(&str, &str); 3] = [
        ("TASK", "/task/id"),
        ("QUESTION", "/task/status/message/parts/1/data/id"),
        ("APPROVAL", "/approvals/0/id"),
    ];
    let fill = |text: &str, ids: &BTreeMap<&str, String>| {
        let mut text = text.to_owned();
        for (name, id) in ids {
            // `TASK` also starts the name of each state.
            text = text.replace(&format!("\"{name}\""), &format!("\"{id}\""));
            text = text.replace(&format!("/{name}"), &format!("/{id}"));
        }
        text
    };

    let mut ids = BTreeMap::new();
    for example in examples {
        let url = format!("{url}{}", fill(&example.path, &ids));
        let request = match &example.body {
            Some(body) => http().post(url).body(fill(body, &ids)),
            None => http().get(url),
        };
        let response = request.bearer_auth(TOKEN).send().await.unwrap();
        let text = response.text().await.unwrap();

        let json: Value = text.parse().unwrap();
        for (name, pointer) in PLACEHOLDERS {
            if let Some(id) = json.pointer(pointer).and_then(Value::as_str) {
                ids.entry(name).or_insert_with(|| id.to_owned());
            }
        }
        let mut rest = text.as_str();
        for piece in fill(&example.output, &ids).split('…') {
            let found = rest.split_once(piece);
            rest = found.unwrap_or_else(|| panic!("no {piece} in {text}")).1;
        }
    }
}

#[tokio::test]
async fn the_examples_of_calls_give_what_the_page_shows() {
    let server = serve(mcp_and_a2a(builder())).await;

    follow(server.url(), &Example::below(&["/mcp", "/a2a"])).await;
}

#[tokio::test]
async fn the_examples_of_approvals_give_what_the_page_shows() {
    let config = json!({ "toolnexus": {
        "auth": { "tokens": { "ann": "ann-token", "mike": TOKEN } },
        "approval": { "rules": [{ "tools": ["delete"], "by": { "callers": ["mike"] } }] },
    }});
    let server = serve(mcp_and_a2a(builder().config(config))).await;
    let url = server.url();
    let call = Example::below(&["/a2a"]).remove(0);
    let request = http().post(format!("{url}{}", call.path));
    reply(request.bearer_auth("ann-token").body(call.body.unwrap())).await;
    wait_until(async || {
        let (_, list) = reply(http().get(format!("{url}/approvals")).bearer_auth(TOKEN)).await;
        list["approvals"][0].is_object()
    })
    .await;

    follow(url, &Example::below(&["/approvals"])).await;
}
