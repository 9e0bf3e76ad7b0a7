//! An MCP server of the revision 2025-06-18 on stdio, with the faults that its arguments name.

use std::io::{BufRead as _, Write as _};
use std::time::Duration;

use serde_json::{Value, json};

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

fn text(text: impl ToString) -> Value {
    json!({ "content": [{ "type": "text", "text": text.to_string() }] })
}

#[derive(Default)]
struct Mock {
    faults: Vec<String>,
    capabilities: Value,
    extra_tools: usize,
    cancelled: usize,
    declined: usize,
}

fn main() {
    let mut mock = Mock {
        faults: std::env::args().skip(1).collect(),
        ..Mock::default()
    };
    // Its one extra tool tells how many of its questions were declined.
    mock.extra_tools = usize::from(mock.has("counting"));
    if mock.has("sleep") {
        return std::thread::sleep(Duration::from_secs(60));
    }
    if mock.has("die") {
        eprintln!(
            "no licence for {}",
            std::env::var("SECRET").unwrap_or_default()
        );
        std::process::exit(3);
    }
    if mock.has("noisy") {
        print!("starting up\n\u{feff}");
        let _ = std::io::stderr().write_all(&b"a line of log\n".repeat(20_000));
    }
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        mock.receive(&serde_json::from_str(&line).expect("the host sends JSON"));
    }
    if mock.has("linger") {
        std::thread::sleep(Duration::from_secs(60));
    }
}

impl Mock {
    fn has(&self, fault: &str) -> bool {
        self.faults.iter().any(|given| given == fault)
    }

    fn receive(&mut self, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        let result = match message["method"].as_str() {
            None => {
                self.declined += usize::from(message["result"]["action"] == "decline");
                return send(
                    json!({ "id": id.as_str().and_then(|call| call.parse::<u64>().ok()), "result": text(&message["result"]) }),
                );
            }
            Some("initialize") => {
                self.capabilities = params["capabilities"].clone();
                let capabilities = json!({ "tools": { "listChanged": true } });
                json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": { "name": "mock", "version": "1" }, "instructions": "Be gentle." })
            }
            Some("tools/list") => self.list(params["cursor"].as_str()),
            Some("tools/call") => match self.call(id, params) {
                Some(result) => result,
                None => return,
            },
            Some("notifications/cancelled") => return self.cancelled += 1,
            Some(_) if id.is_null() => return,
            Some(_) if self.has("strict") => std::process::exit(1),
            Some(_) => {
                return send(
                    json!({ "id": id, "error": { "code": -32601, "message": "unknown method" } }),
                );
            }
        };
        send(json!({ "id": id, "result": result }));
    }

    fn list(&self, cursor: Option<&str>) -> Value {
        let tool = |name: &str| json!({ "name": name, "description": format!("One of {}.", self.extra_tools), "inputSchema": { "type": "object" } });
        if cursor.is_none() || self.has("endless") {
            let rich = json!({
                "name": "rich.tool", "title": "Rich", "description": "Has it all.", "annotations": { "destructiveHint": true },
                "inputSchema": { "type": "object", "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] },
                "outputSchema": { "type": "object" }, "_meta": { "k": 1 }, "future": [1],
            });
            return json!({ "tools": [rich], "nextCursor": "more" });
        }
        let names = [
            "env",
            "pid",
            "spawn",
            "crash",
            "silent",
            "slow",
            "cancelled",
            "grow",
            "announce",
            "ask",
            "capabilities",
        ];
        json!({ "tools": names.map(String::from).into_iter().chain((0..self.extra_tools).map(|n| format!("extra{n}"))).map(|name| tool(&name)).collect::<Value>() })
    }

    fn call(&mut self, id: &Value, params: &Value) -> Option<Value> {
        Some(match params["name"].as_str()? {
            "rich.tool" => json!({
                "content": [{ "type": "text", "text": "words", "annotations": { "priority": 1 } }, { "type": "resource_link", "uri": "x://y", "name": "y" }],
                "structuredContent": { "n": 2 }, "_meta": { "k": 1 },
            }),
            "env" => text(
                json!({ "value": std::env::var("VALUE").ok(), "arguments": self.faults, "cwd": std::env::current_dir().ok() }),
            ),
            "pid" => text(std::process::id()),
            "spawn" => text(
                std::process::Command::new(std::env::current_exe().ok()?)
                    .arg("sleep")
                    .stdout(std::process::Stdio::null())
                    .spawn()
                    .ok()?
                    .id(),
            ),
            "crash" => std::process::exit(9),
            "cancelled" => text(self.cancelled),
            "extra0" if self.has("counting") => text(self.declined),
            "capabilities" => text(&self.capabilities),
            "slow" => {
                for step in 1..=8 {
                    std::thread::sleep(Duration::from_millis(200));
                    send(
                        json!({ "method": "notifications/progress", "params": { "progressToken": params["_meta"]["progressToken"], "progress": step } }),
                    );
                }
                text("slow but sure")
            }
            name @ ("grow" | "announce") => {
                self.extra_tools += usize::from(name == "grow");
                send(json!({ "method": "notifications/tools/list_changed" }));
                text("announced")
            }
            // The question has the call's id, so that its answer can end that call.
            "ask" => {
                let schema = json!({ "type": "object", "properties": { "colour": { "type": "string" } }, "required": ["colour"] });
                send(
                    json!({ "id": id.to_string(), "method": "elicitation/create", "params": { "message": "Which colour?", "requestedSchema": schema } }),
                );
                return None;
            }
            _ => return None,
        })
    }
}
