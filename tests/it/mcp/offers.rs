//! Resources, prompts, completion, skills and paging, for legacy and modern clients.

use fixtures::offers::note;
use tempfile::TempDir;
use toolnexus::{App, Approval, Filter, McpProfile, Server, Toolkit, Value, json};

use super::client::Client;
use super::setup::{everything, prompt, upstream};
use crate::support::{assert_has, mcp_and_a2a, names, serve, write};
use crate::toolkit::Meddler;

async fn read(client: &Client, uri: &str) -> Value {
    client.get("resources/read", json!({ "uri": uri })).await
}

async fn get_prompt(client: &Client, name: &str, arguments: Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments });
    client.get("prompts/get", params).await
}

#[tokio::test]
async fn resources_and_their_templates_are_listed() {
    let server = serve(mcp_and_a2a(everything())).await;
    let origin = json!({
        "name": "origin",
        "title": "Origin",
        "description": "Where the map starts.",
        "uri": "map://origin",
    });

    for client in Client::both(server.url()).await {
        let resources = client.get("resources/list", json!({})).await;
        assert_eq!(resources["resources"][0], origin, "{client}");

        let templates = client.get("resources/templates/list", json!({})).await;
        let template = &templates["resourceTemplates"][0];
        assert_eq!(template["uriTemplate"], "notes://{id}", "{client}");
    }
}

#[tokio::test]
async fn a_resource_is_read_as_text_json_or_bytes() {
    let server = serve(mcp_and_a2a(everything())).await;
    let contents = [
        json!({ "uri": "notes://7", "mimeType": "text/markdown", "text": "# Note 7" }),
        json!({
            "uri": "map://origin",
            "mimeType": "application/json",
            "text": r#"{"x":0,"y":0}"#,
        }),
        json!({ "uri": "map://picture", "mimeType": "image/png", "blob": "cG5n" }),
    ];

    for client in Client::both(server.url()).await {
        for expected in &contents {
            let result = read(&client, expected["uri"].as_str().unwrap()).await;
            assert_eq!(result["contents"], json!([expected]), "{client}");
        }
    }
}

#[tokio::test]
async fn a_missing_resource_gets_the_error_code_of_the_clients_revision() {
    let server = serve(mcp_and_a2a(everything())).await;
    let [legacy, modern] = Client::both(server.url()).await;

    assert_eq!(read(&legacy, "notes://7/8").await["code"], -32002);
    assert_eq!(read(&modern, "notes://7/8").await["code"], -32602);
}

#[tokio::test]
async fn a_uri_variable_of_the_wrong_type_is_named_in_the_error() {
    let server = serve(mcp_and_a2a(everything())).await;

    for client in Client::both(server.url()).await {
        let error = read(&client, "notes://seven").await;
        assert_has(error, &["-32602", "`id`"]);
    }
}

#[tokio::test]
async fn a_resource_function_can_still_be_called_directly() {
    assert_eq!(note(3).await, "# Note 3");
}

#[tokio::test]
async fn a_prompt_is_listed_with_its_arguments() {
    let server = serve(mcp_and_a2a(everything())).await;
    let expected = json!({ "name": "code", "required": true, "description": "What to look at." });

    for client in Client::both(server.url()).await {
        let listed = client.get("prompts/list", json!({})).await;
        assert_eq!(listed["prompts"][0]["arguments"][0], expected, "{client}");
    }
}

#[tokio::test]
async fn a_prompt_takes_text_for_typed_arguments() {
    let server = serve(mcp_and_a2a(everything())).await;
    let expected = json!([
        { "role": "user", "content": { "type": "text", "text": "Review 7 2 times." } },
        { "role": "assistant", "content": { "type": "text", "text": "I will be Blunt." } },
    ]);

    for client in Client::both(server.url()).await {
        let arguments = json!({ "code": "7", "tone": "blunt", "rounds": "2" });
        let prompt = get_prompt(&client, "review", arguments).await;
        assert_eq!(prompt["messages"], expected, "{client}");
    }
}

#[tokio::test]
async fn a_missing_argument_of_a_prompt_is_named_in_the_error() {
    let server = serve(mcp_and_a2a(everything())).await;

    for client in Client::both(server.url()).await {
        let error = get_prompt(&client, "review", json!({ "tone": "blunt" })).await;
        assert_has(error, &["-32602", "`code`"]);
    }
}

#[tokio::test]
async fn a_misspelt_prompt_gets_a_suggestion() {
    let server = serve(mcp_and_a2a(everything())).await;

    for client in Client::both(server.url()).await {
        let error = get_prompt(&client, "reveiw", json!({})).await;
        assert_has(error, &["-32602", "did you mean `review`"]);
    }
}

#[tokio::test]
async fn an_enum_argument_of_a_prompt_is_completed_from_its_variants() {
    let server = serve(mcp_and_a2a(everything())).await;
    let params = json!({
        "ref": { "type": "ref/prompt", "name": "review" },
        "argument": { "name": "tone", "value": "B" },
    });

    for client in Client::both(server.url()).await {
        let result = client.get("completion/complete", params.clone()).await;
        assert_eq!(result["completion"]["values"], json!(["blunt"]), "{client}");
    }
}

#[tokio::test]
async fn a_uri_variable_is_completed_by_its_own_function() {
    let server = serve(mcp_and_a2a(everything())).await;
    let params = json!({
        "ref": { "type": "ref/resource", "uri": "notes://{id}" },
        "argument": { "name": "id", "value": "1" },
    });

    for client in Client::both(server.url()).await {
        let result = client.get("completion/complete", params.clone()).await;
        let values = &result["completion"]["values"];
        assert_eq!(*values, json!(["1", "12"]), "{client}");
    }
}

#[tokio::test]
async fn a_removed_resource_can_no_longer_be_read() {
    let toolkit = everything().build().await.unwrap();

    assert!(toolkit.remove_resource("notes://{id}"));

    assert_eq!(toolkit.resources().len(), 2);
    let error = toolkit.read_resource("notes://1").await.unwrap_err();
    assert_has(error, &["there is no resource"]);
}

#[tokio::test]
async fn an_added_prompt_can_be_removed_once() {
    let toolkit = everything().build().await.unwrap();
    toolkit.add_prompt(prompt("first")).unwrap();
    toolkit.add_prompt(prompt("second")).unwrap();

    assert!(toolkit.remove_prompt("first"));
    assert!(!toolkit.remove_prompt("first"));

    // The prompts `review` and `second` are left.
    assert_eq!(toolkit.prompts().len(), 2);
}

const PAGE_SIZE: usize = 4;

async fn serve_in_pages() -> Server {
    serve(App::new(everything()).mcp(McpProfile::new().page_size(PAGE_SIZE))).await
}

#[tokio::test]
async fn the_pages_of_a_list_add_up_to_it() {
    let server = serve_in_pages().await;

    for client in Client::both(server.url()).await {
        let mut listed = Vec::new();
        let mut params = json!({});
        loop {
            let page = client.get("tools/list", params).await;
            let tools = page["tools"].as_array().unwrap();
            assert!(tools.len() <= PAGE_SIZE, "{client}");
            listed.extend(tools.iter().map(|tool| tool["name"].clone()));

            match page.get("nextCursor") {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => break,
            }
        }

        assert_eq!(listed, names(server.service().toolkit()), "{client}");
    }
}

#[tokio::test]
async fn an_invalid_cursor_is_refused() {
    let server = serve_in_pages().await;

    for client in Client::both(server.url()).await {
        let error = client.get("tools/list", json!({ "cursor": "x" })).await;
        assert_eq!(error["code"], -32602, "{client}");
    }
}

/// Serves the skill `tea` from a folder that also holds a file `secret`, outside the skill.
async fn serve_tea_skill() -> (Server, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let skill = "---\nname: tea\ndescription: Brews.\n---\nBoil.";
    write(folder.path(), "skills/tea/SKILL.md", skill);
    write(folder.path(), "skills/tea/kinds/green.md", "80 degrees");
    write(folder.path(), "secret", "no");

    let builder = everything().skills(folder.path().join("skills"));
    (serve(mcp_and_a2a(builder)).await, folder)
}

#[tokio::test]
async fn a_listed_skill_can_be_fetched_by_its_uri() {
    let (server, _folder) = serve_tea_skill().await;

    for client in Client::both(server.url()).await {
        let listed = client.get("skills/list", json!({})).await;
        let skill = &listed["skills"][0];
        assert_eq!(skill["uri"], "skill://tea/SKILL.md", "{client}");
        assert_eq!(skill["frontmatter"]["description"], "Brews.", "{client}");

        let params = json!({ "uri": skill["uri"] });
        let fetched = client.get("skills/get", params).await;
        assert_eq!(fetched["skill"], *skill, "{client}");
    }
}

#[tokio::test]
async fn the_files_of_a_skill_are_resources() {
    let (server, _folder) = serve_tea_skill().await;

    for client in Client::both(server.url()).await {
        let params = json!({ "uri": "skill://tea/kinds" });
        let directory = client.get("resources/directory/read", params).await;
        let uri = directory["resources"][0]["uri"].as_str().unwrap();

        let file = read(&client, uri).await;
        assert_eq!(file["contents"][0]["text"], "80 degrees", "{client}");
    }
}

#[tokio::test]
async fn a_file_outside_a_skill_cannot_be_read() {
    let (server, _folder) = serve_tea_skill().await;

    for client in Client::both(server.url()).await {
        for uri in ["skill://tea/../../secret", "skill://tea/..%2F..%2Fsecret"] {
            assert_has(read(&client, uri).await, &["there is no resource"]);
        }
    }
}

#[tokio::test]
async fn hooks_approval_rules_and_tool_filters_leave_resources_and_prompts_alone() {
    let toolkit = everything().hooks(Meddler).approval(Approval::tools(["*"]));
    let only_add = McpProfile::new().tools(Filter::only(["add"]));
    let server = serve(App::new(toolkit).mcp(only_add)).await;
    let client = Client::modern(server.url());

    let note = read(&client, "notes://7").await;
    let review = get_prompt(&client, "review", json!({ "code": "x", "tone": "blunt" })).await;

    assert_eq!(note["contents"][0]["text"], "# Note 7");
    assert!(review["messages"].is_array(), "{review}");
}

#[tokio::test]
async fn a_gateway_lists_its_own_skills_and_not_those_of_its_servers() {
    let (server, folder) = serve_tea_skill().await;
    let skill = "---\nname: coffee\ndescription: Roasts.\n---\nGrind.";
    write(folder.path(), "own/coffee/SKILL.md", skill);
    let toolkit = Toolkit::builder()
        .server(upstream(&server))
        .skills(folder.path().join("own"));
    let gateway = serve(mcp_and_a2a(toolkit)).await;

    for client in Client::both(gateway.url()).await {
        let listed = client.get("skills/list", json!({})).await;

        let skills = listed["skills"].as_array().unwrap();
        let uris: Vec<_> = skills.iter().map(|skill| &skill["uri"]).collect();
        assert_eq!(uris, ["skill://coffee/SKILL.md"], "{client}");
    }
}

#[tokio::test]
async fn a_skill_is_also_served_through_the_tool_skill() {
    let (server, _folder) = serve_tea_skill().await;
    let params = json!({ "name": "skill", "arguments": { "name": "tea" } });

    let result = Client::modern(server.url()).get("tools/call", params).await;

    assert_has(&result["content"][0]["text"], &["Boil."]);
}
