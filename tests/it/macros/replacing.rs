//! Fakes in place of tools.

use toolnexus::testing::a2a_client;
use toolnexus::{
    A2aProfile, Agent, App, Approval, FnTool, State, TaskContext, ToolError, ToolSpec, Toolkit,
    ToolkitBuilder, agent, json, tool,
};

use crate::support::{assert_has, closed_port, names, suspended};

/// The state of the real tools, which no test provides.
struct Bank(&'static str);

#[tool]
impl Bank {
    #[tool]
    async fn refund(&self) -> &'static str {
        self.0
    }
}

#[tool(destructive)]
async fn charge(bank: State<Bank>) -> &'static str {
    bank.0.0
}

#[tool]
async fn fake_charge() -> &'static str {
    "fake"
}

#[tool(name = "charge")]
async fn namesake() {}

#[agent(tools(charge), handler = call_named_tool)]
struct Till;

#[agent(team(Till), handler = hand_to_till)]
struct Shop;

async fn call_named_tool(task: TaskContext) -> Result<String, ToolError> {
    Ok(task.call(&task.text(), json!({})).await?.text())
}

async fn hand_to_till(task: TaskContext) -> Result<String, ToolError> {
    Ok(task
        .call("till", json!({ "task": task.text() }))
        .await?
        .text())
}

fn tool_saying(name: &str, text: &'static str) -> FnTool {
    FnTool::new(ToolSpec::new(name, ""), move |_, _| async move { Ok(text) })
}

async fn answer(builder: ToolkitBuilder, profile: A2aProfile) -> String {
    let service = App::new(builder).a2a(profile).build().await.unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();
    agent.send("charge").await.unwrap().text()
}

#[tokio::test]
async fn a_fake_runs_for_an_agent_and_for_a_team_with_none_of_the_real_state() {
    let builders: [fn() -> ToolkitBuilder; 3] = [
        || Toolkit::builder().agent_of::<Till>(),
        || Toolkit::builder().agent_of::<Till>().function(charge),
        || Toolkit::builder().agent_of::<Shop>(),
    ];
    for builder in builders {
        let by_value = builder().replace_tool(tool_saying("charge", "fake"));
        let by_function = builder().replace_function(charge, fake_charge);

        assert_eq!(answer(by_value, A2aProfile::new()).await, "fake");
        assert_eq!(answer(by_function, A2aProfile::new()).await, "fake");
    }
}

#[tokio::test]
async fn a_fake_runs_for_an_agent_that_is_built_by_hand() {
    let agent = Agent::new("Till").tool(tool_saying("charge", "real"));
    let profile = A2aProfile::new().agent(agent.handler(call_named_tool));

    let builder = Toolkit::builder().replace_tool(tool_saying("charge", "fake"));

    assert_eq!(answer(builder, profile).await, "fake");
}

#[tokio::test]
async fn a_method_is_replaced_without_its_self_and_the_fake_is_not_served() {
    let builder = Toolkit::builder()
        .function(Bank::refund)
        .function(fake_charge);

    let builder = builder.replace_function(Bank::refund, fake_charge);
    let toolkit = builder.build().await.unwrap();

    assert_eq!(names(&toolkit), ["refund"]);
    assert_eq!(toolkit.execute("refund", json!({})).await.text(), "fake");
}

#[tokio::test]
async fn a_fake_meets_the_approval_that_the_real_tool_would() {
    let builder = Toolkit::builder().function(charge);
    let builder = builder.approval(Approval::destructive());

    let builder = builder.replace_function(charge, fake_charge);
    let outcome = builder
        .build()
        .await
        .unwrap()
        .execute("charge", json!({}))
        .await;

    assert_has(suspended(outcome).request().prompt(), &["charge"]);
}

#[tokio::test]
async fn a_fake_that_replaces_nothing_fails_start_up() {
    fn plain() {}
    let builder = Toolkit::builder()
        .agent_of::<Shop>()
        .state(Bank("real"))
        .peer(closed_port())
        .replace_tool(tool_saying("chrage", "fake"))
        .replace_function(charge, plain);

    let report = builder.build().await.unwrap_err();

    let no_tool = "the program has no tool `chrage` to replace; did you mean `charge`?";
    assert_has(report, &[no_tool, "plain` has no `#[tool]`"]);
}

#[tokio::test]
async fn a_tool_that_only_looks_like_a_replacement_fails_start_up() {
    for builder in [
        Toolkit::builder()
            .agent_of::<Till>()
            .tool(tool_saying("charge", "fake")),
        Toolkit::builder().agent_of::<Till>().function(namesake),
        Toolkit::builder().agent_of::<Shop>().function(namesake),
    ] {
        let report = builder.state(Bank("real")).build().await.unwrap_err();

        assert_has(
            report,
            &["`Till` has its own tool `charge`", "`replace_tool`"],
        );
    }
}

#[tokio::test]
async fn a_fake_keeps_the_schemas_of_the_real_tool() {
    let real = || Toolkit::builder().function(fixtures::tools::flip);
    let faked = real().replace_tool(tool_saying("flip", "fake"));

    let real = real().build().await.unwrap().get("flip").unwrap();
    let fake = faked.build().await.unwrap().get("flip").unwrap();

    assert_eq!(fake.spec().input_schema(), real.spec().input_schema());
    assert_eq!(fake.spec().output_schema(), real.spec().output_schema());
}
