"""A librarian on a2a-sdk 1.x, over both bindings. It asks back for `ask`, and never finishes `wait`.

Given the file of a private key and its algorithm, it has a card with every kind of member, and signs it.
"""

import asyncio
import socket
import sys
from pathlib import Path

import uvicorn
from a2a import types
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.utils.signing import create_agent_card_signer
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette


class Librarian(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task, text = TaskUpdater(event_queue, context.task_id, context.context_id), context.get_user_input()
        await task.start_work()
        if text == "ask":
            return await task.requires_input(task.new_agent_message([new_text_part("Which book?")]))
        if text == "wait":
            await asyncio.sleep(120)
        await task.add_artifact([new_text_part("found: ")], artifact_id="a")
        await task.add_artifact([new_text_part(text)], artifact_id="a", append=True, last_chunk=True)
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
card = types.AgentCard(
    name="librarian",
    description="Finds books.",
    version="1",
    supported_interfaces=[
        types.AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"),
        types.AgentInterface(url=f"{url}/rest", protocol_binding="HTTP+JSON", protocol_version="1.0"),
    ],
    capabilities=types.AgentCapabilities(streaming=True, push_notifications=True),
    skills=[types.AgentSkill(id="search", name="Search", description="Finds a book.")],
)
if len(sys.argv) > 1:
    # The empty and default values are where canonical forms differ, and the 0.3 interface makes the SDK add members
    # that it does not sign.
    extension = {"uri": "urn:shelves", "params": {"größe": 1e21, "rows": 2.0, "empty": {"list": []}, "off": False}}
    flow = {"clientCredentials": {"tokenUrl": f"{url}/token", "scopes": {"read": ""}}}
    more = {
        "iconUrl": "",
        "capabilities": {"extendedAgentCard": False, "extensions": [extension]},
        "securitySchemes": {"oauth": {"oauth2SecurityScheme": {"flows": flow}}, "tls": {"mtlsSecurityScheme": {}}},
        "securityRequirements": [{"schemes": {"oauth": {"list": ["read"]}}}, {"schemes": {"tls": {}}}],
    }
    ParseDict(more, card)
    card.supported_interfaces.add(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="0.3")
    create_agent_card_signer(Path(sys.argv[1]).read_bytes(), {"alg": sys.argv[2], "kid": "theirs", "typ": "JOSE"})(card)
# It stores webhooks, and with no sender it never calls one.
handler = DefaultRequestHandler(
    Librarian(), InMemoryTaskStore(), card, push_config_store=InMemoryPushNotificationConfigStore()
)
routes = (
    create_agent_card_routes(card)
    + create_jsonrpc_routes(handler, "/rpc")
    + create_rest_routes(handler, path_prefix="/rest")
)
print(f"listening on {url}", flush=True)
uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="warning", timeout_graceful_shutdown=1)).run(
    [listener]
)
