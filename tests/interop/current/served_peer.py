"""A gateway between a2a-sdk 1.x's client and its agent, with a signed card on each side.

The gateway verifies the agent's card, and the client's verifier the gateway's. The argument is the `fixture` program.
"""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import httpx
import jwt
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, create_client
from a2a.helpers import new_text_part
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

KEY_MAKERS = {
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}
State = types.TaskState


def write_key(folder: Path, name: str, algorithm: str) -> None:
    key, pem = KEY_MAKERS[algorithm](), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / f"{name}.pem").write_bytes(private)
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    (folder / f"{name}.pub").write_bytes(public)


@contextlib.contextmanager
def server(command: list[str], folder: Path) -> Iterator[str]:
    """Runs a server, and gives the URL that it prints."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield next(line.split()[-1] for line in process.stdout if line.startswith("listening on "))
        finally:
            process.kill()


async def check_cards(http: httpx.AsyncClient, gateway: str, folder: Path, algorithm: str) -> None:
    def by_jku(kid: str, jku: str) -> jwt.PyJWK:
        assert jku.startswith(gateway), jku
        return jwt.PyJWKSet.from_dict(httpx.get(jku).json())[kid]

    by_file = create_signature_verifier(lambda *_: (folder / "ours.pub").read_bytes(), [algorithm])
    # The bridge's card has the schemas of tools in it, and so every kind of JSON value.
    for path in ["echo", "tools", "library"]:
        resolver = A2ACardResolver(http, f"{gateway}/a2a/{path}")
        await resolver.get_agent_card(signature_verifier=create_signature_verifier(by_jku, [algorithm]))
        card = await resolver.get_agent_card(signature_verifier=by_file)

        card.supported_interfaces[0].url += "/elsewhere"
        with contextlib.suppress(InvalidSignaturesError):
            by_file(card)
            raise AssertionError("an altered card was accepted")

    assert card.name == "librarian", card
    assert (await http.get(f"{gateway}/a2a/impostor")).status_code == 503


async def send(client: Client, text: str, task_id: str = "") -> list[types.StreamResponse]:
    parts = [new_text_part(text)]
    message = types.Message(role=types.Role.ROLE_USER, message_id=str(uuid.uuid4()), parts=parts, task_id=task_id)
    return [event async for event in client.send_message(types.SendMessageRequest(message=message))]


async def check_tasks(http: httpx.AsyncClient, gateway: str, agent: str, binding: str) -> None:
    config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
    library = await create_client(f"{gateway}/a2a/library", config)

    events = await send(library, "whales")
    updates = [event.artifact_update for event in events if event.HasField("artifact_update")]
    chunks = [(update.artifact.parts[0].text, update.append, update.last_chunk) for update in updates]
    assert chunks == [("found: ", False, False), ("whales", True, True)], chunks
    assert events[-1].status_update.status.state == State.TASK_STATE_COMPLETED, events

    asked = (await send(library, "ask"))[-1].status_update
    assert asked.status.state == State.TASK_STATE_INPUT_REQUIRED, asked
    assert asked.status.message.parts[0].text == "Which book?", asked
    await send(library, "Emma", asked.task_id)
    answered = await library.get_task(types.GetTaskRequest(id=asked.task_id))
    assert answered.artifacts[0].parts[0].text == "found: Emma", answered

    message = types.Message(role=types.Role.ROLE_USER, message_id=str(uuid.uuid4()), parts=[new_text_part("wait")])
    stream = library.send_message(types.SendMessageRequest(message=message))
    waiting = (await anext(stream)).task
    await library.cancel_task(types.CancelTaskRequest(id=waiting.id))
    assert [event async for event in stream][-1].status_update.status.state == State.TASK_STATE_CANCELED
    theirs = await (await create_client(agent)).list_tasks(types.ListTasksRequest())
    assert theirs.tasks[0].status.state == State.TASK_STATE_CANCELED, theirs


async def check(fixture: str, folder: Path, algorithm: str) -> None:
    for name in ["ours", "theirs"]:
        write_key(folder, name, algorithm)
    with server([sys.executable, str(Path(__file__).with_name("agent.py")), "theirs.pem", algorithm], folder) as agent:
        config = {
            "agents": {
                "library": {"card": agent, "serve": True, "verifyKeys": "{file:theirs.pub}"},
                "impostor": {"card": agent, "serve": True, "verifyKeys": "{file:ours.pub}"},
            },
            "toolnexus": {
                "cardKeys": "{file:ours.pem}",
                # The issuer is there for the card's OpenID scheme, and is never asked.
                "auth": {"tokens": {"ann": "ann-token"}, "jwt": {"issuer": agent, "audience": "us"}},
            },
        }
        (folder / "mcp.json").write_text(json.dumps(config))
        with server([fixture], folder) as gateway:
            async with httpx.AsyncClient(headers={"Authorization": "Bearer ann-token"}, timeout=30) as http:
                await check_cards(http, gateway, folder, algorithm)
                for binding in ["JSONRPC", "HTTP+JSON"]:
                    await check_tasks(http, gateway, agent, binding)
    print(f"a2a-sdk 1.x through a gateway, with cards signed by {algorithm}: found: whales")


for name in KEY_MAKERS:
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(check(sys.argv[1], Path(scratch), name))
