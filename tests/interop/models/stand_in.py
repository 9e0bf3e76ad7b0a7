"""A proxy on loopback that is itself every provider, under a CA of its own. It forwards nothing.

A request for the model `down` gets the status 503.
"""

import itertools
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import trustme

# These have a picture, a PDF, a recording, an error and a long text as their results.
CALLS = [("picture", {}), ("document", {}), ("recording", {}), ("refuse", {}), ("novel", {})]
FILES = {
    "/document": ("application/pdf", b"%PDF-1.7\n\xff"),
    "/recording": ("audio/wav", b"RIFF\xff"),
    "/novel": ("text/plain", b"word " * 1000),
}
THOUGHT = "Let me look."
SIGNATURE = "c2lnbmVk"


@dataclass
class Request:
    host: str
    path: str
    headers: dict
    body: dict


def chat_reply(text, calls, member):
    message = {"role": "assistant", "content": text}
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in calls
    ]
    if member == "thinking":
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}], "signature": SIGNATURE}
        message["content"] = [thinking, {"type": "text", "text": text}]
    elif member == "extra_content" and calls:
        tool_calls[0][member] = {"google": {"thought_signature": SIGNATURE}}
    elif member == "reasoning_details":
        message["reasoning"] = THOUGHT
        message[member] = [{"type": "reasoning.text", "text": THOUGHT, "signature": SIGNATURE}]
    elif member in ("reasoning", "reasoning_content"):
        message[member] = f"{THOUGHT} {SIGNATURE}"
    return {"choices": [{"message": message | {"tool_calls": tool_calls}, "finish_reason": "stop"}]}


def responses_reply(text, calls, _):
    summary = [{"type": "summary_text", "text": THOUGHT}]
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE},
        {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": text}]},
    ]
    for id, name, arguments in calls:
        output.append({"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)})
    return {"output": output}


def messages_reply(text, calls, _):
    content = [{"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}, {"type": "text", "text": text}]
    content += [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    return {"content": content, "stop_reason": "tool_use" if calls else "end_turn"}


REPLIES = {"completions": chat_reply, "responses": responses_reply, "messages": messages_reply}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.ca.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        try:
            self.request = context.wrap_socket(self.request, server_side=True)
        except (ssl.SSLError, ConnectionError):
            # The client does not trust the CA.
            self.close_connection = True
            return
        self.setup()
        self.close_connection = False

    def do_GET(self):
        self.answer(*FILES[self.path])

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(headers["host"], urlsplit(self.path).path, headers, body)
        status = 503 if body["model"] == "down" else 200
        self.answer("application/json", json.dumps(self.server.reply_to(request)).encode(), status)

    def answer(self, media_type, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """Reasons in each reply. It calls the tools once `wants_calls` is set, and otherwise answers with a point."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ca = trustme.CA()
        self.requests = []
        self.wants_calls = False
        # The member of a chat message in which the current provider sends its reasoning.
        self.reasoning_member = None
        self.numbers = itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply_to(self, request):
        self.requests.append(request)
        calls = []
        if self.wants_calls and "tools" in request.body:
            self.wants_calls = False
            # Few providers would take this id back, although some make such ids.
            calls = [(f"functions.{name}:{next(self.numbers):070}", name, arguments) for name, arguments in CALLS]
        reply = REPLIES[request.path.rpartition("/")[2]]
        return reply('{"x": 1, "y": 2}', calls, self.reasoning_member)
