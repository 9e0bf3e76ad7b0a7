//! An MCP server of the revision 2025-06-18 on stdio, written without the library.
//!
//! It handles one message at a time, in order. Each argument turns on a fault:
//!
//! | Argument | Effect |
//! |---|---|
//! | `sleep` | Never answers, and exits after a minute |
//! | `die` | Writes the variable `SECRET` to stderr, and exits with status 3 |
//! | `noisy` | Starts stdout with text and a byte order mark, and floods stderr |
//! | `linger` | Stays on for a minute after stdin has closed |
//! | `strict` | Exits on a request of an unknown method |
//! | `endless` | Gives a list of tools whose pages never end |
//! | `counting` | Starts with the tool `extra0`, which counts the questions that got an error |
//! | `flooding` | Starts with the tool `extra0`, which writes 20,000 lines to stderr and to stdout |
//! | `deaf` | Starts with the tool `extra0`, after which it reads nothing for a minute |
//! | `big` | Starts with the tool `extra0`, which answers with as many zeros as it is asked for |
//! | `rooted` | Asks for roots outside any call. Starts with the tool `extra0`, which gives them |
//! | `complaining` | Writes errors about an unknown method, and one in the tool `extra0` |
//!
//! `Mock::call_tool` says what each tool does. With the arguments `defined FILE` it is another
//! server, which the module of that name describes.

mod defined;

use std::io::{BufRead as _, Write as _};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

/// Longer than any test waits, yet short enough that a failed test leaves no process for good.
const LONG_WAIT: Duration = Duration::from_secs(60);

/// Long enough for the host to have read what has been written to stderr.
const PAUSE: Duration = Duration::from_millis(200);

/// The tools on the second page of the list. The first page has only `rich.tool`.
const PLAIN_TOOLS: [&str; 11] = [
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

#[derive(Default)]
struct Mock {
    faults: Vec<String>,
    client_capabilities: Value,
    /// How many tools, named `extra0`, `extra1` and so on, follow the plain ones in the list.
    extra_tools: usize,
    cancellations: usize,
    failed_questions: usize,
    roots: Value,
}

fn main() {
    if let [_, mode, file] = &std::env::args().collect::<Vec<_>>()[..]
        && mode == "defined"
    {
        return defined::serve(file.as_ref());
    }

    let mut mock = Mock {
        faults: std::env::args().skip(1).collect(),
        ..Mock::default()
    };
    if [
        "counting",
        "flooding",
        "deaf",
        "big",
        "rooted",
        "complaining",
    ]
    .iter()
    .any(|fault| mock.has_fault(fault))
    {
        mock.extra_tools = 1;
    }
    if mock.has_fault("sleep") {
        std::thread::sleep(LONG_WAIT);
        return;
    }
    if mock.has_fault("die") {
        let secret = std::env::var("SECRET").unwrap_or_default();
        eprintln!("no licence for {secret}");
        std::process::exit(3);
    }
    if mock.has_fault("complaining") {
        eprintln!("ready to serve");
    }
    if mock.has_fault("noisy") {
        print!("starting up\n\u{feff}");
        // This is more than a pipe holds, so it blocks unless the host reads stderr.
        let _ = std::io::stderr().write_all(&b"a line of log\n".repeat(20_000));
    }

    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        mock.receive(&serde_json::from_str(&line).expect("the host sends JSON"));
    }

    if mock.has_fault("linger") {
        std::thread::sleep(LONG_WAIT);
    }
}

impl Mock {
    fn has_fault(&self, fault: &str) -> bool {
        self.faults.iter().any(|given| given == fault)
    }

    fn receive(&mut self, message: &Value) {
        let id = &message["id"];
        let params = &message["params"];
        let Some(method) = message["method"].as_str() else {
            self.receive_answer(id, message);
            return;
        };
        match method {
            "initialize" => respond(id, self.initialize(params)),
            "tools/list" => respond(id, self.list_tools(params["cursor"].as_str())),
            "tools/call" => {
                if let Some(result) = self.call_tool(id, params) {
                    respond(id, result);
                }
            }
            "notifications/cancelled" => self.cancellations += 1,
            "notifications/initialized" | "notifications/roots/list_changed"
                if self.has_fault("rooted") =>
            {
                send(json!({ "id": "roots", "method": "roots/list" }));
            }
            // Any other notification is ignored.
            _ if id.is_null() => {}
            _ if self.has_fault("strict") => std::process::exit(1),
            _ => {
                if self.has_fault("complaining") {
                    let page = format!("  `{method}` is not a request\n").repeat(40);
                    eprint!("Failed to validate request:\n{page}");
                    std::thread::sleep(PAUSE);
                }
                let error = json!({ "code": -32601, "message": "unknown method" });
                send(json!({ "id": id, "error": error }));
            }
        }
    }

    /// Ends the call of `ask` that put a question, with the client's answer as the call's text.
    fn receive_answer(&mut self, question_id: &Value, response: &Value) {
        if question_id == "roots" {
            self.roots = response["result"].clone();
            return;
        }
        if response["error"].is_object() {
            self.failed_questions += 1;
        }
        let call_id = question_id.as_str().and_then(|id| id.parse::<u64>().ok());
        respond(&json!(call_id), text_result(&response["result"]));
    }

    fn initialize(&mut self, params: &Value) -> Value {
        self.client_capabilities = params["capabilities"].clone();
        json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": { "listChanged": true } },
            "serverInfo": { "name": "mock", "version": "1" },
            "instructions": "Be gentle.",
        })
    }

    fn list_tools(&self, cursor: Option<&str>) -> Value {
        if cursor.is_none() || self.has_fault("endless") {
            return json!({ "tools": [rich_definition()], "nextCursor": "more" });
        }
        let mut tools = Vec::new();
        for name in PLAIN_TOOLS {
            tools.push(self.plain_definition(name));
        }
        for number in 0..self.extra_tools {
            tools.push(self.plain_definition(&format!("extra{number}")));
        }
        json!({ "tools": tools })
    }

    /// The description has the number of extra tools, so that `grow` changes it too.
    fn plain_definition(&self, name: &str) -> Value {
        json!({
            "name": name,
            "description": format!("One of {}.", self.extra_tools),
            "inputSchema": { "type": "object" },
        })
    }

    /// Runs a tool, and returns its result. With `None`, the call gets no response for now.
    fn call_tool(&mut self, id: &Value, params: &Value) -> Option<Value> {
        let result = match params["name"].as_str()? {
            "rich.tool" => rich_result(),
            "env" => text_result(json!({
                "value": std::env::var("VALUE").ok(),
                "arguments": self.faults,
                "cwd": std::env::current_dir().ok(),
            })),
            "pid" => text_result(std::process::id()),
            "spawn" => text_result(spawn_sleeping_child().ok()?),
            "crash" => std::process::exit(9),
            "cancelled" => text_result(self.cancellations),
            "extra0" if self.has_fault("counting") => text_result(self.failed_questions),
            "extra0" if self.has_fault("flooding") => {
                eprint!("{}", "a line of log\n".repeat(20_000));
                print!("{}", "a line of text\n".repeat(20_000));
                text_result("flooded")
            }
            "extra0" if self.has_fault("deaf") => {
                std::thread::sleep(LONG_WAIT);
                return None;
            }
            "extra0" if self.has_fault("big") => {
                respond_with_zeros(id, &params["arguments"]);
                return None;
            }
            "extra0" if self.has_fault("rooted") => text_result(&self.roots),
            "extra0" if self.has_fault("complaining") => {
                std::thread::sleep(PAUSE);
                eprintln!("a later error");
                text_result("complained")
            }
            "capabilities" => text_result(&self.client_capabilities),
            "slow" => work_slowly(&params["_meta"]["progressToken"]),
            "grow" => {
                self.extra_tools += 1;
                announce_changed_list()
            }
            "announce" => announce_changed_list(),
            "ask" => {
                ask_for_colour(id);
                return None;
            }
            // The tool `silent` and the extra tools never answer.
            _ => return None,
        };
        Some(result)
    }
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

fn respond(id: &Value, result: Value) {
    send(json!({ "id": id, "result": result }));
}

/// Responds with `zeros` zeros, in an error if `asError` is set, and before the id if `idLast` is.
/// They are wrapped in `depth` further arrays.
fn respond_with_zeros(id: &Value, arguments: &Value) {
    let zeros = vec![0; arguments["zeros"].as_u64().unwrap_or(0) as usize];
    let depth = arguments["depth"].as_u64().unwrap_or(0);
    let zeros = (0..depth).fold(json!(zeros), |inner, _| json!([inner]));
    send(if arguments["asError"] == true {
        json!({ "id": id, "error": { "code": 1, "message": "no", "data": zeros } })
    } else if arguments["idLast"] == true {
        json!({ "result": { "content": zeros }, "id": id })
    } else {
        json!({ "id": id, "result": { "content": zeros } })
    });
}

fn text_result(text: impl ToString) -> Value {
    json!({ "content": [{ "type": "text", "text": text.to_string() }] })
}

/// Defines a tool with many optional members, and with one, `future`, that no revision has.
fn rich_definition() -> Value {
    json!({
        "name": "rich.tool",
        "title": "Rich",
        "description": "Has it all.",
        "annotations": { "destructiveHint": true },
        "inputSchema": {
            "type": "object",
            "oneOf": [{ "required": ["a"] }, { "required": ["b"] }],
        },
        "outputSchema": { "type": "object" },
        "_meta": { "k": 1 },
        "future": [1],
    })
}

fn rich_result() -> Value {
    json!({
        "content": [
            { "type": "text", "text": "words", "annotations": { "priority": 1 } },
            { "type": "resource_link", "uri": "x://y", "name": "y" },
        ],
        "structuredContent": { "n": 2 },
        "_meta": { "k": 1 },
    })
}

/// Starts a copy of this program that only sleeps, and returns its process id.
fn spawn_sleeping_child() -> std::io::Result<u32> {
    let child = Command::new(std::env::current_exe()?)
        .arg("sleep")
        .stdout(Stdio::null())
        .spawn()?;
    Ok(child.id())
}

/// Takes eight steps of 200 ms, and reports progress after each.
fn work_slowly(progress_token: &Value) -> Value {
    for step in 1..=8 {
        std::thread::sleep(Duration::from_millis(200));
        let params = json!({ "progressToken": progress_token, "progress": step });
        send(json!({ "method": "notifications/progress", "params": params }));
    }
    text_result("slow but sure")
}

fn announce_changed_list() -> Value {
    send(json!({ "method": "notifications/tools/list_changed" }));
    text_result("announced")
}

/// Sends a question whose id is the call's id as a string, so that its answer can end that call.
fn ask_for_colour(call_id: &Value) {
    let schema = json!({
        "type": "object",
        "properties": { "colour": { "type": "string" } },
        "required": ["colour"],
    });
    send(json!({
        "id": call_id.to_string(),
        "method": "elicitation/create",
        "params": { "message": "Which colour?", "requestedSchema": schema },
    }));
}
