//! Resources, prompts, completion and skills, to clients old and new.

use fixtures::offers::note;
use futures_util::StreamExt as _;
use toolnexus::{App, FnTool, McpProfile, Prompt, ToolSpec, Value, json};

use super::{Client, everything};
use crate::support::{assert_has, both, serve, soon, write};

#[tokio::test]
async fn resources_are_listed_and_read_as_text_json_or_bytes() {
    let server = serve(both(everything())).await;
    for (client, missing) in Client::both(server.url())
        .await
        .iter()
        .zip([-32002, -32602])
    {
        assert_eq!(
            client.get("resources/list", json!({})).await["resources"][0],
            json!({ "name": "origin", "title": "Origin", "description": "Where the map starts.", "uri": "map://origin" })
        );
        let templates = client.get("resources/templates/list", json!({})).await;
        assert_eq!(
            templates["resourceTemplates"][0]["uriTemplate"],
            "notes://{id}"
        );
        for expected in [
            json!({ "uri": "notes://7", "mimeType": "text/markdown", "text": "# Note 7" }),
            json!({ "uri": "map://origin", "mimeType": "application/json", "text": r#"{"x":0,"y":0}"# }),
            json!({ "uri": "map://picture", "mimeType": "image/png", "blob": "cG5n" }),
        ] {
            assert_eq!(
                client
                    .get("resources/read", json!({ "uri": expected["uri"] }))
                    .await["contents"],
                json!([expected])
            );
        }
        assert_eq!(
            client
                .get("resources/read", json!({ "uri": "notes://7/8" }))
                .await["code"],
            missing
        );
        assert_has(
            client
                .get("resources/read", json!({ "uri": "notes://seven" }))
                .await,
            &["-32602", "`id`"],
        );
    }
    assert_eq!(note(3).await, "# Note 3");
}

#[tokio::test]
async fn a_prompt_takes_text_for_typed_arguments_and_completes_them() {
    let server = serve(both(everything())).await;
    for client in Client::both(server.url()).await {
        let listed = client.get("prompts/list", json!({})).await;
        assert_eq!(
            listed["prompts"][0]["arguments"][0],
            json!({ "name": "code", "required": true, "description": "What to look at." })
        );
        let get = async |name: &str, arguments| {
            client
                .get(
                    "prompts/get",
                    json!({ "name": name, "arguments": arguments }),
                )
                .await
        };
        let turn =
            |role, text| json!({ "role": role, "content": { "type": "text", "text": text } });
        assert_eq!(
            get(
                "review",
                json!({ "code": "7", "tone": "blunt", "rounds": "2" })
            )
            .await["messages"],
            json!([
                turn("user", "Review 7 2 times."),
                turn("assistant", "I will be Blunt.")
            ])
        );
        assert_has(
            get("review", json!({ "tone": "blunt" })).await,
            &["-32602", "`code`"],
        );
        assert_has(
            get("reveiw", json!({})).await,
            &["-32602", "did you mean `review`"],
        );
        for (reference, name, typed, expected) in [
            (
                json!({ "type": "ref/prompt", "name": "review" }),
                "tone",
                "B",
                json!(["blunt"]),
            ),
            (
                json!({ "type": "ref/resource", "uri": "notes://{id}" }),
                "id",
                "1",
                json!(["1", "12"]),
            ),
        ] {
            let params = json!({ "ref": reference, "argument": { "name": name, "value": typed } });
            assert_eq!(
                client.get("completion/complete", params).await["completion"]["values"],
                expected
            );
        }
    }
}

#[tokio::test]
async fn a_subscriber_hears_of_its_own_resource_and_of_a_new_prompt() {
    let server = serve(both(everything())).await;
    let toolkit = server.service().toolkit();
    for (client, name) in Client::both(server.url())
        .await
        .iter()
        .zip(["first", "second"])
    {
        let mut heard = client.follow("notes://2").await;
        for id in [1, 2] {
            assert!(
                !toolkit
                    .execute("edit", json!({ "id": id }))
                    .await
                    .is_error()
            );
        }
        assert_eq!(
            soon(heard.next()).await.unwrap()["params"]["uri"],
            "notes://2"
        );
        toolkit
            .add_prompt(Prompt::new(FnTool::new(
                ToolSpec::new(name, ""),
                async |_, _| Ok("hi"),
            )))
            .unwrap();
        assert_eq!(
            soon(heard.next()).await.unwrap()["method"],
            "notifications/prompts/list_changed"
        );
    }
    assert!(
        toolkit.remove_prompt("first")
            && !toolkit.remove_prompt("first")
            && toolkit.remove_resource("notes://{id}")
    );
    assert_eq!((toolkit.prompts().len(), toolkit.resources().len()), (2, 2));
    assert_has(
        toolkit.read_resource("notes://1").await.unwrap_err(),
        &["there is no resource"],
    );
}

#[tokio::test]
async fn the_pages_of_a_list_add_up_to_it() {
    let server = serve(App::new(everything()).mcp(McpProfile::new().page_size(4))).await;
    for client in Client::both(server.url()).await {
        let (mut names, mut params) = (Vec::new(), Some(json!({})));
        while let Some(next) = params {
            let page = client.get("tools/list", next).await;
            assert!(page["tools"].as_array().unwrap().len() <= 4);
            names.extend(
                page["tools"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|tool| tool["name"].clone()),
            );
            params = page
                .get("nextCursor")
                .map(|cursor| json!({ "cursor": cursor }));
        }
        assert_eq!(names, crate::support::names(server.service().toolkit()));
        assert_eq!(
            client.get("tools/list", json!({ "cursor": "x" })).await["code"],
            -32602
        );
    }
}

#[tokio::test]
async fn a_client_gets_the_log_lines_of_its_own_level() {
    let server = serve(both(everything())).await;
    let [old, new] = Client::both(server.url()).await;
    let lines = async |client: &Client, meta| {
        let heard = client
            .converse(
                "tools/call",
                json!({ "name": "edit", "arguments": { "id": 1 }, "_meta": meta }),
                &[],
            )
            .await;
        heard
            .before
            .iter()
            .map(|line| line["data"].clone())
            .collect::<Value>()
    };
    assert_eq!(lines(&old, json!({})).await, json!(["overwriting"]));
    old.get("logging/setLevel", json!({ "level": "debug" }))
        .await;
    assert_eq!(
        lines(&old, json!({})).await,
        json!(["opening", "overwriting"])
    );
    assert_eq!(lines(&new, json!({})).await, json!([]));
    assert_eq!(
        lines(
            &new,
            json!({ "io.modelcontextprotocol/logLevel": "notice" })
        )
        .await,
        json!(["overwriting"])
    );
}

#[tokio::test]
async fn a_skill_is_offered_with_its_own_files_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "skills/tea/SKILL.md",
        "---\nname: tea\ndescription: Brews.\n---\nBoil.",
    );
    write(folder.path(), "skills/tea/kinds/green.md", "80 degrees");
    write(folder.path(), "secret", "no");
    let server = serve(both(everything().skills(folder.path().join("skills")))).await;
    for client in Client::both(server.url()).await {
        let skill = client.get("skills/list", json!({})).await["skills"][0].take();
        assert_eq!(
            [&skill["uri"], &skill["frontmatter"]["description"]],
            ["skill://tea/SKILL.md", "Brews."]
        );
        assert_eq!(
            client
                .get("skills/get", json!({ "uri": skill["uri"] }))
                .await["skill"],
            skill
        );
        let children = client
            .get(
                "resources/directory/read",
                json!({ "uri": "skill://tea/kinds" }),
            )
            .await;
        let read = async |uri: &Value| client.get("resources/read", json!({ "uri": uri })).await;
        assert_eq!(
            read(&children["resources"][0]["uri"]).await["contents"][0]["text"],
            "80 degrees"
        );
        for uri in ["skill://tea/../../secret", "skill://tea/..%2F..%2Fsecret"] {
            assert_has(read(&uri.into()).await, &["there is no resource"]);
        }
    }
}
