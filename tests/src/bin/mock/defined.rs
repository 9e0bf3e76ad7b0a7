//! The mock as a server whose tools are defined in a file.
//!
//! The file has `tools` and perhaps `instructions`, and is read at each listing. A call is answered
//! by its arguments:
//!
//! | Argument | Effect |
//! |---|---|
//! | `result`, `error` | Is the response |
//! | `report` | Is first sent as a progress report, and as a log message |
//! | `script` | Is run by `sh`, whose status and output are the result |
//! | `announce` | Says first that the list has changed |
//! | none of these | The result has the arguments, the process id and the environment |
//!
//! Each start and each call adds a line to the file of the same name with the extension `log`.

use std::io::{BufRead as _, Write as _};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use super::{announce_changed_list, respond, send, text_result};

pub(crate) fn serve(file: &Path) {
    log(file, "start");
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).expect("the host sends JSON");
        let (id, params) = (&message["id"], &message["params"]);
        let defined = || -> Value {
            let text = std::fs::read(file).expect("the file of tools exists");
            serde_json::from_slice(&text).expect("it is JSON")
        };

        match message["method"].as_str() {
            _ if id.is_null() => {}
            Some("initialize") => {
                let greeting = json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": { "tools": { "listChanged": true } },
                    "serverInfo": { "name": "defined", "version": "1" },
                    "instructions": defined()["instructions"],
                });
                respond(id, greeting);
            }
            Some("tools/list") => respond(id, json!({ "tools": defined()["tools"] })),
            Some("tools/call") => {
                log(file, params["name"].as_str().unwrap_or_default());
                call(id, params);
            }
            _ => send(json!({ "id": id, "error": { "code": -32601, "message": "unknown" } })),
        }
    }
}

/// Nothing is logged from within a sandbox that cannot write there.
fn log(file: &Path, line: &str) {
    let mut options = std::fs::File::options();
    if let Ok(mut log) = options
        .create(true)
        .append(true)
        .open(file.with_extension("log"))
    {
        let _ = log.write_all(format!("{line}\n").as_bytes());
    }
}

fn call(id: &Value, params: &Value) {
    let arguments = &params["arguments"];
    if let Some(text) = arguments.get("report") {
        let token = &params["_meta"]["progressToken"];
        let progress = json!({ "progressToken": token, "progress": 1, "message": text });
        send(json!({ "method": "notifications/progress", "params": progress }));
        let message = json!({ "level": "error", "data": text });
        send(json!({ "method": "notifications/message", "params": message }));
    }
    if arguments["announce"] == true {
        announce_changed_list();
    }

    if let Some(error) = arguments.get("error") {
        send(json!({ "id": id, "error": error }));
    } else if let Some(result) = arguments.get("result") {
        respond(id, result.clone());
    } else if let Some(script) = arguments["script"].as_str() {
        respond(id, text_result(run(script)));
    } else {
        let variables = std::env::vars().map(|(name, value)| (name, value.into()));
        let seen = json!({
            "arguments": arguments,
            "pid": std::process::id(),
            "env": variables.collect::<Map<_, _>>(),
        });
        respond(id, text_result(seen));
    }
}

fn run(script: &str) -> Value {
    let mut shell = Command::new("/bin/sh");
    let output = shell.args(["-c", script]).stdin(Stdio::null()).output();
    let output = output.expect("there is a shell");
    let text = [output.stdout, output.stderr].concat();
    json!({ "ok": output.status.success(), "output": String::from_utf8_lossy(&text) })
}
