"""Usage: check.py GATEWAY DOCUMENT...

Has the gateway import each document, calls every operation over MCP, and judges what reaches a mock on loopback. Each
operation is called twice: with only what it requires, and with its optional parameters and properties too.
"""

import base64
import json
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from document import Document
from judge import BASE_PATH, KEY, TOKEN, USER, Call, Misfit, Request, has_client_flow, is_basic, judge, kind_of, spoilt
from samples import FILE, FILE_BYTES, NoSample, Sampler

# The specification has a client ignore the first three as parameters, and HTTP itself sets the others.
CLIENT_HEADERS = {"accept", "content-type", "authorization", "content-length", "host", "cookie"}
FILE_BASE64 = base64.b64encode(FILE_BYTES).decode()
MAX_SECONDS = 900
received = []


class Mock(BaseHTTPRequestHandler):
    """Records each request to the API, and is its token endpoint too."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = b""
        if self.path == "/token":
            reply = json.dumps({"access_token": TOKEN, "expires_in": 3600}).encode()
        else:
            path, _, query = self.path.partition("?")
            headers = {name.lower(): value for name, value in self.headers.items()}
            received.append(Request(self.command, path, query, headers, body))
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Gateway:
    """The program under test, as an MCP server on stdio."""

    def __init__(self, process):
        self.process = process
        client = {"name": "check", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})
        self.tools = {}
        page = {"nextCursor": None}
        while "nextCursor" in page:
            page = self.request("tools/list", {"cursor": page["nextCursor"]} if page["nextCursor"] else {})
            self.tools |= {tool["name"]: tool for tool in page["tools"]}

    def send(self, message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method, params):
        self.send({"id": 1, "method": method, "params": params})
        for line in self.process.stdout:
            message = json.loads(line)
            if "id" in message:
                return message.get("result") or {"isError": True, "content": message["error"]}
        sys.exit("the gateway has ended")


def config_for(path, document, mock_url):
    """Gives every server and every token endpoint the address of the mock."""
    api = {"document": str(Path(path).resolve()), "baseUrl": mock_url + BASE_PATH, "credentials": {}}
    for name, scheme in document.schemes.items():
        if has_client_flow(scheme):
            client = {"clientId": "id", "clientSecret": "secret", "tokenUrl": f"{mock_url}/token"}
            api.setdefault("clientCredentials", {})[name] = client
        else:
            api["credentials"][name] = USER if is_basic(scheme) else KEY
    return {"toolnexus": {"openapi": {"a": api}, "limits": {"startupWaitMs": MAX_SECONDS * 1000}}}


def tool_names(operations):
    """The name of each operation's tool, by the rule in docs/reference/sources.md."""
    names = {}
    for operation in operations:
        from_path = "_".join([operation.method.lower(), *re.findall(r"[^/{}]+", operation.path)])
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"a_{operation.id or from_path}")
        if name in names:
            name += re.sub(r"[^A-Za-z0-9_-]", "_", f"_{from_path}") if operation.id else "_2"
        names[name] = operation
    return names


class Checker:
    def __init__(self, document, gateway):
        self.document = document
        self.gateway = gateway
        self.spoilt_count = 0
        self.samplers = {depth: (Sampler(depth), Sampler(depth, "a b&c=d")) for depth in (0, 3)}

    def is_argument(self, operation, parameter):
        schemes = [self.document.schemes.get(name, {}) for each in operation.security for name in each]
        keys = {(scheme.get("in"), scheme.get("name", "").lower()) for scheme in schemes}
        keys |= {("header", name) for name in CLIENT_HEADERS}
        return (parameter.location, parameter.name.lower()) not in keys

    def check(self, tool, operation, optional_depth):
        """Raises `Misfit` unless the call works with one of the operation's media types."""
        sampler, header_sampler = self.samplers[optional_depth]
        arguments, values, taken = {}, [], set()
        for parameter in operation.parameters:
            if not self.is_argument(operation, parameter):
                continue
            name = free_name(parameter.name, parameter.location, taken)
            taken.add(name)
            if parameter.required or optional_depth:
                try:
                    maker = header_sampler if parameter.location == "header" else sampler
                    arguments[name] = maker.sample(parameter.schema, depth=1)
                    values.append((parameter, arguments[name]))
                except NoSample:
                    if parameter.required:
                        raise

        faults = []
        for body in operation.bodies or [None]:
            try:
                value = self.body_value(body, sampler)
                in_body = body_arguments(tool, taken, body, value) if body else {}
                return self.call(tool, arguments | in_body, Call(operation, values, body, value))
            except (Misfit, NoSample) as fault:
                faults.append(fault)
        raise next((fault for fault in faults if isinstance(fault, Misfit)), faults[0])

    def body_value(self, body, sampler):
        if body is None:
            return None
        if kind_of(body) == "bytes":
            return FILE
        if kind_of(body) == "text":
            return FILE_BASE64 if body.schema.get("format") in ("byte", "base64") else "<é>\n"
        return sampler.sample(body.schema or {"type": "object"})

    def call(self, tool, arguments, call):
        received.clear()
        result = self.gateway.request("tools/call", {"name": tool["name"], "arguments": arguments})
        if result.get("isError") or len(received) != 1:
            raise Misfit(f"{len(received)} requests, and the result {result['content']!s:.500}")
        judge(call, received[0], self.document.schemes)

        for request in spoilt(call, received[0]):
            try:
                judge(call, request, self.document.schemes)
            except Misfit:
                self.spoilt_count += 1
            else:
                sys.exit(f"the judge has accepted a spoilt request: {request}")


def free_name(name, suffix, taken):
    while name in taken:
        name = f"{name}_{suffix}"
    return name


def body_arguments(tool, taken, body, value):
    """Gives a body as the tool's schema asks: as one argument, or as an argument for each member."""
    if kind_of(body) == "bytes":
        value = FILE_BASE64
    elif kind_of(body) == "multipart" and isinstance(value, dict):
        value = {name: file_argument(each) for name, each in value.items()}

    name = free_name("body", "body", taken)
    others = set(tool["inputSchema"].get("properties", {})) - taken
    is_one_argument = others == {name} and set(body.schema.get("properties", {})) != {name}
    return {name: value} if is_one_argument or not isinstance(value, dict) else value


def file_argument(value):
    if isinstance(value, list):
        return [{"filename": "a.bin", "base64": FILE_BASE64} if each is FILE else each for each in value]
    return FILE_BASE64 if value is FILE else value


def check_operations(path, document, gateway):
    """Prints each fault and a row of figures, and returns whether every operation fits."""
    operations = list(document.operations())
    checker = Checker(document, gateway)
    imported = fitting = 0
    for name, operation in tool_names(operations).items():
        try:
            if name not in gateway.tools:
                raise Misfit("it has no tool")
            imported += 1
            for optional_depth in checker.samplers:
                checker.check(gateway.tools[name], operation, optional_depth)
            fitting += 1
        except Misfit as fault:
            print(f"  {operation.method} {operation.path}: {fault}")
        except NoSample:
            print(f"  {operation.method} {operation.path}: no value was found that its document accepts")

    info = document.root["info"]
    version = document.root.get("openapi") or document.root["swagger"]
    print(
        f"{info['title']} {info.get('version')} ({Path(path).name}, {version}, {len(document.files)} files): "
        f"{len(operations)} operations, {imported} imported, {fitting} fitting, "
        f"{checker.spoilt_count} spoilt requests refused",
        flush=True,
    )
    return 0 < fitting == len(operations)


def check_document(program, path, mock_url):
    document = Document(path)
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "mcp.json")
        config.write_text(json.dumps(config_for(path, document, mock_url)))
        command = ["timeout", str(MAX_SECONDS), program, "--stdio", "--config", config]
        log = Path(folder, "log")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        fits = False
        try:
            with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr, **pipes) as process:
                fits = check_operations(path, document, Gateway(process))
        finally:
            if not fits:
                print(log.read_text(), file=sys.stderr)
        return fits


def main(program, *paths):
    mock = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    threading.Thread(target=mock.serve_forever, daemon=True).start()
    results = [check_document(program, path, f"http://127.0.0.1:{mock.server_port}") for path in paths]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
