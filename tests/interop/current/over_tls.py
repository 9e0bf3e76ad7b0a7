"""A call to a server of the official SDK over TLS. The argument is the `fixture` program."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import trustme
import uvicorn
from mcp.server import MCPServer

server = MCPServer("shouter", log_level="WARNING")


@server.tool()
def shout(text: str) -> str:
    return text.upper()


def serve(certificate: Path) -> int:
    """Serves until this process ends, and returns the port."""
    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(server.streamable_http_app(), ssl_certfile=certificate, log_level="critical")
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
    return listener.getsockname()[1]


def call(folder: Path, trusted: trustme.CA) -> subprocess.CompletedProcess[str]:
    trusted.cert_pem.write_to_path(folder / "roots.pem")
    environment = {"PATH": os.environ["PATH"], "SSL_CERT_FILE": str(folder / "roots.pem")}
    command = [sys.argv[1], "call", "up_shout", "--args", '{"text": "hi"}']
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


with tempfile.TemporaryDirectory() as name:
    folder, authority = Path(name), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    url = f"https://127.0.0.1:{serve(folder / 'server.pem')}/mcp"
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"up": {"type": "remote", "url": url}}}))

    accepted = call(folder, authority)
    assert "HI" in accepted.stdout, accepted

    refused = call(folder, trustme.CA())
    assert refused.returncode != 0 and "certificate" in refused.stderr, refused
