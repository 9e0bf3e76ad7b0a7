//! Internal tools, which only the agents that name them have.

use toolnexus::testing::{McpClient, ScriptedModel, Simulation, a2a_client, peer};
use toolnexus::toolkit::Override;
use toolnexus::{
    A2aProfile, Agent, App, Approval, Client, Context, ErrorKind, Message, Outcome, Rule, Service,
    TaskContext, ToolError, Toolkit, ToolkitBuilder, a2a, agent, json, tool,
};

use crate::cli::with_own_flags;
use crate::support::{assert_has, mcp_and_a2a, names, run, tokens, write};

#[tool(internal)]
async fn charge(cx: Context) -> String {
    format!("charged {}", cx.caller().name().unwrap_or("someone"))
}

/// Calls whatever tool its caller names.
#[tool]
async fn forward(name: String, cx: Context) -> Result<String, ToolError> {
    Ok(cx.call(&name, json!({})).await?.text())
}

#[agent(tools(charge), handler = call_named_tool, durable)]
struct Checkout;

async fn call_named_tool(task: TaskContext) -> anyhow::Result<String> {
    Ok(task.call(&task.text(), json!({})).await?.text())
}

fn builder() -> ToolkitBuilder {
    let builder = Toolkit::builder().function(charge).function(forward);
    builder.agent_of::<Checkout>()
}

async fn send_as(
    service: &Service,
    caller: &str,
    agent: &str,
    message: impl Into<Message>,
) -> String {
    let token = format!("Bearer {caller}-token");
    let peer = peer(service, agent).header("authorization", token);
    let client = a2a::Client::connect(peer).await.unwrap();
    match client.send(message).await {
        Ok(sent) => sent.text(),
        Err(error) => error.to_string(),
    }
}

/// Ann may use every tool, and Bob none. Both may use every agent.
fn with_rules(app: App) -> App {
    app.authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["*", "charge"]).agents(["*"]))
        .allow(
            Rule::callers(["bob"])
                .except_tools(["charge"])
                .agents(["*"]),
        )
}

#[tokio::test]
async fn no_access_rule_gives_it_to_a_caller_by_any_way() {
    let app = mcp_and_a2a(builder()).mcp(toolnexus::McpProfile::new().code_mode());
    let service = with_rules(app).build().await.unwrap();
    let mcp = McpClient::new(&service).header("authorization", "Bearer ann-token");

    let listed = format!("{:?}", mcp.tools().await.unwrap());
    let direct = mcp.call("charge", json!({})).await;
    let forwarded = mcp.call("forward", json!({ "name": "charge" })).await;
    let script = json!({ "code": "return await tools.charge()" });
    let scripted = mcp.call("run_code", script).await;
    let call = Message::user(json!({ "tool": "charge", "arguments": {} }));
    let bridged = send_as(&service, "ann", "/a2a/tools", call).await;

    assert!(
        listed.contains("forward") && !listed.contains("charge"),
        "{listed}"
    );
    assert!(direct.is_error() && scripted.is_error(), "{scripted:?}");
    assert_has(forwarded.text(), &["unknown tool `charge`"]);
    assert_has(bridged, &["unknown tool `charge`"]);
}

#[tokio::test]
async fn the_agent_that_names_it_has_it_whatever_its_callers_rules_say() {
    // The tool is in the toolkit in one case, and is the agent's own in the other.
    for builder in [builder(), Toolkit::builder().agent_of::<Checkout>()] {
        let service = with_rules(mcp_and_a2a(builder)).build().await.unwrap();

        for caller in ["ann", "bob"] {
            let answer = send_as(&service, caller, "/a2a/checkout", "charge").await;
            assert_eq!(answer, format!("charged {caller}"));
        }
    }
}

#[tokio::test]
async fn only_its_whole_name_gives_it_to_an_agent() {
    for (pattern, has_it) in [("charge", true), ("*", false), ("ch*", false)] {
        let agent = Agent::new("Desk").tools_named([pattern]);
        let profile = A2aProfile::new().agent(agent.handler(call_named_tool));
        let service = App::new(builder()).a2a(profile).build().await.unwrap();

        let desk = a2a_client(&service, "/a2a/desk").await.unwrap();
        let answer = desk.send("charge").await.unwrap().text();

        assert_eq!(answer == "charged someone", has_it, "{pattern}: {answer}");
    }
}

#[tokio::test]
async fn a_member_of_a_team_has_it_and_its_leader_does_not() {
    let model = ScriptedModel::new()
        .calls([
            ("charge", json!({})),
            ("clerk", json!({ "task": "charge" })),
        ])
        .text("done");
    let clerk = Agent::new("Clerk").tools_named(["charge"]);
    let leader = Agent::over_toolkit("Leader").team(clerk.handler(call_named_tool));
    let app = App::new(builder()).a2a(A2aProfile::new().agent(leader));
    let app = app.client(Client::with_provider(model.clone()));
    let service = app.build().await.unwrap();

    let leader = a2a_client(&service, "/a2a/leader").await.unwrap();
    leader.send("Pay.").await.unwrap();

    let request = model.requests().remove(1);
    let results: Vec<_> = request.messages.last().unwrap().results().collect();
    assert_has(&results[0].text, &["unknown tool"]);
    assert_eq!(results[1].text, "charged someone");
}

#[tokio::test]
async fn a_new_name_does_not_serve_it() {
    let builder = builder().override_tool("charge", Override::new().name("pay"));
    let toolkit = builder.build().await.unwrap();

    let outcome = toolkit.execute("pay", json!({})).await;

    assert_eq!(names(&toolkit), ["forward"]);
    assert!(matches!(outcome, Outcome::Failed(error) if error.kind() == ErrorKind::UnknownTool));
}

#[tokio::test]
async fn an_approval_rule_holds_for_it_across_a_restart() {
    let app = || mcp_and_a2a(builder().approval(Approval::tools(["charge"])));
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = simulation.send("checkout", "charge").await.unwrap();
    let answer = task.question().unwrap().approve();

    simulation.restart().await.unwrap();
    let task = simulation.answer(&task.id, answer).await.unwrap();

    assert_eq!(task.text(), "charged someone");
}

#[tokio::test]
async fn it_is_no_part_of_the_contract_in_the_lock_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("toolnexus.lock");
    let toolkit = builder().lock(&path).build().await.unwrap();

    toolkit.write_lock().unwrap();

    let lock = std::fs::read_to_string(path).unwrap();
    assert!(
        lock.contains("forward") && !lock.contains("charge"),
        "{lock}"
    );
}

#[tokio::test]
async fn check_warns_if_no_agent_names_it_or_a_rule_does_but_lets_an_approval_name_it() {
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({
        "auth": { "tokens": { "ann": "a-long-enough-token-for-ann" } },
        "access": [{ "callers": ["ann"], "tools": ["stray"] }],
        "approval": { "tools": ["stray"] },
    });
    write(
        folder.path(),
        "mcp.json",
        json!({ "toolnexus": settings }).to_string(),
    );

    let report = run(
        &mut with_own_flags(folder.path(), &["check", "--offline"]),
        "",
    )
    .await;

    let warnings = [
        "`stray` is internal, and no agent names it",
        "an access rule names `stray`, but",
    ];
    assert_has(&report.stdout, &warnings);
    assert!(
        !report.stdout.contains("`approval.tools`"),
        "{}",
        report.stdout
    );
}
