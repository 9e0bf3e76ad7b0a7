"""The client of a2a-sdk 1.x against our agent and bridge: both bindings, streaming and not."""

import asyncio
import itertools
import sys
import uuid

from a2a import types
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import new_data_part, new_text_part
from a2a.utils.errors import InvalidParamsError, TaskNotCancelableError, TaskNotFoundError


async def send(client: Client, part: types.Part, task_id: str = "") -> list[types.StreamResponse]:
    message = types.Message(role=types.Role.ROLE_USER, message_id=str(uuid.uuid4()), parts=[part], task_id=task_id)
    return [event async for event in client.send_message(types.SendMessageRequest(message=message))]


async def refused(operation, error: type[Exception]) -> None:
    try:
        await operation
    except error:
        return
    raise AssertionError(f"no {error.__name__}")


async def check(url: str, binding: str, streaming: bool) -> None:
    def connect(path: str):
        return create_client(url + path, ClientConfig(streaming=streaming, supported_protocol_bindings=[binding]))

    echo, bridge = await connect(""), await connect("/a2a/tools")
    events = await send(echo, new_text_part("hi"))
    kinds = [event.WhichOneof("payload") for event in events]
    assert kinds == (["task", "status_update", "artifact_update", "status_update"] if streaming else ["task"]), kinds
    task = await echo.get_task(types.GetTaskRequest(id=events[0].task.id))
    assert (task.status.state, task.artifacts[0].parts[0].text) == (types.TaskState.TASK_STATE_COMPLETED, "echo: hi"), (
        task
    )
    listed = await echo.list_tasks(types.ListTasksRequest(context_id=task.context_id, include_artifacts=True))
    assert list(listed.tasks) == [task], listed
    await refused(echo.cancel_task(types.CancelTaskRequest(id=task.id)), TaskNotCancelableError)
    await refused(echo.get_task(types.GetTaskRequest(id="none")), TaskNotFoundError)

    [reply] = await send(bridge, new_data_part({"tool": "add", "arguments": {"a": 2, "b": 40}}))
    assert reply.message.parts[0].text == "42", reply
    await refused(send(bridge, new_data_part({"tool": "add", "arguments": {"a": "two"}})), InvalidParamsError)

    asked = (await send(bridge, new_data_part({"tool": "delete", "arguments": {"id": "7"}})))[0].task.id
    subscription = bridge.subscribe(types.SubscribeToTaskRequest(id=asked)) if streaming else None
    waiting = (
        (await anext(subscription)).task if subscription else await bridge.get_task(types.GetTaskRequest(id=asked))
    )
    assert waiting.status.state == types.TaskState.TASK_STATE_INPUT_REQUIRED, waiting
    await send(bridge, new_text_part("yes"), asked)
    if subscription:
        assert [event async for event in subscription][
            -1
        ].status_update.status.state == types.TaskState.TASK_STATE_COMPLETED
    assert (await bridge.get_task(types.GetTaskRequest(id=asked))).artifacts[0].parts[0].text == "deleted 7"
    print(f"a2a-sdk 1.x, {binding}, streaming {streaming}: echo: hi")


for way in itertools.product(["JSONRPC", "HTTP+JSON"], [False, True]):
    asyncio.run(check(sys.argv[1], *way))
