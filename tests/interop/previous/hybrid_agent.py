"""The librarian on PyPI's toolnexus, whose agents need a model: a thread here stands in for one."""

import asyncio
import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import toolnexus


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": f"found: {request['messages'][-1]['content']}"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())


async def main(skills: Path) -> None:
    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    client = toolnexus.create_client(
        base_url=f"http://127.0.0.1:{model.server_port}", style="openai", model="m", api_key="none"
    )
    (skills / "SKILL.md").write_text("---\nname: search\ndescription: Finds a book.\n---\nLook.\n")
    toolkit = await toolnexus.create_toolkit(skills_dir=str(skills), builtins=False)
    server = await toolkit.serve("127.0.0.1:0", client=client, a2a={"name": "librarian"})
    print(f"listening on {server.url}", flush=True)
    await asyncio.Event().wait()


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder)))
