"""FastMCP or the Python A2A SDK, as the argument says, on uvloop and httptools."""

import socket
import sys

import uvicorn


def fastmcp_app():
    from fastmcp import FastMCP

    server = FastMCP("bench")

    @server.tool
    async def add(a: int, b: int) -> int:
        """Add two integers."""
        return a + b

    return server.http_app(stateless_http=True, json_response=True)


def a2a_app():
    from a2a import types
    from a2a.helpers import new_task_from_user_message, new_text_part
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.routes import create_jsonrpc_routes
    from a2a.server.tasks import InMemoryTaskStore
    from starlette.applications import Starlette

    class Echo(AgentExecutor):
        async def execute(self, context, event_queue):
            task = new_task_from_user_message(context.message)
            task.artifacts.add(artifact_id="a", parts=[new_text_part(f"echo: {context.get_user_input()}")])
            task.status.state = types.TaskState.TASK_STATE_COMPLETED
            await event_queue.enqueue_event(task)

        async def cancel(self, context, event_queue):
            pass

    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), types.AgentCard(name="echo"))
    return Starlette(routes=create_jsonrpc_routes(handler, "/"))


app = {"fastmcp": fastmcp_app, "a2a": a2a_app}[sys.argv[1]]()
listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
