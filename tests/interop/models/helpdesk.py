"""Usage: helpdesk.py

Stands in for the model of docs/guides/agent.md. It serves chat completions on a free port of loopback, and prints
`listening on URL`.

Each reply is made from the request alone. So the guide's output appears only if the program has really sent the tools,
the skill, the results and the earlier messages of the conversation.
"""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 400, "completion_tokens": 20}


def reply_to(request):
    """Returns the text of an answer, or the name and the arguments of a call."""
    messages = request["messages"]
    prompts = [index for index, message in enumerate(messages) if message["role"] == "user"]
    numbers = re.findall(r"\d+", " ".join(messages[index]["content"] for index in prompts))
    if not numbers:
        return "Which order do you mean?"
    number = int(numbers[-1])

    prompt, *later = messages[prompts[-1] :]
    results = [message["content"] for message in later if message["role"] == "tool"]
    if "refund" in prompt["content"]:
        return handle_refund(number, results, messages[0]["content"])
    if not results:
        return "find_order", {"number": number}
    order = json.loads(results[0])
    return f"Your {order['item']} was {order['status']}."


def handle_refund(number, results, system):
    match results:
        case [] if "refund-policy" in system:
            return "skill", {"name": "refund-policy"}
        case [policy] if "lost in transit" in policy:
            return "refund", {"number": number}
        case [_, outcome] if outcome.startswith("refunded"):
            return f"I have {outcome}."
        case _:
            return "I have made no refund."


def to_message(reply, request):
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    name, arguments = reply
    if name not in [tool["function"]["name"] for tool in request["tools"]]:
        return {"role": "assistant", "content": f"I lack the tool {name}."}
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{len(request['messages'])}", "type": "function", "function": function}
    return {"role": "assistant", "tool_calls": [call]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = to_message(reply_to(request), request)
        is_streamed = request.get("stream")
        choice = {
            "delta" if is_streamed else "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        body = json.dumps({"choices": [choice], "usage": USAGE})

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_streamed else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if is_streamed else body).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
