"""The same librarian on a2a-sdk 0.3, whose types have nothing in common with those of 1.x."""

import asyncio
import socket

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.utils import new_task


def parts(text: str) -> list[types.Part]:
    return [types.Part(root=types.TextPart(text=text))]


class Librarian(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        known = context.current_task or new_task(context.message)
        if context.current_task is None:
            await event_queue.enqueue_event(known)
        task = TaskUpdater(event_queue, known.id, known.context_id)
        await task.start_work()
        match context.get_user_input():
            case "ask":
                await task.requires_input(task.new_agent_message(parts("Which book?")), final=True)
            case "wait":
                await asyncio.sleep(120)
            case text:
                await task.add_artifact(parts("found: "), artifact_id="a")
                await task.add_artifact(parts(text), artifact_id="a", append=True, last_chunk=True)
                await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
card = types.AgentCard(
    name="librarian",
    description="Finds books.",
    version="1",
    url=url,
    capabilities=types.AgentCapabilities(streaming=True, push_notifications=True),
    default_input_modes=["text"],
    default_output_modes=["text"],
    skills=[types.AgentSkill(id="search", name="Search", description="Finds a book.", tags=[])],
)
handler = DefaultRequestHandler(
    Librarian(), InMemoryTaskStore(), push_config_store=InMemoryPushNotificationConfigStore()
)
app = A2AStarletteApplication(card, handler).build()
print(f"listening on {url}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])
