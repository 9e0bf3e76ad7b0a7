"""The client of a2a-sdk 0.3 against our agent and bridge, streaming and not."""

import asyncio
import sys
import uuid

from a2a import types
from a2a.client import Client, ClientConfig, ClientFactory


async def last_reply(client: Client, part: types.TextPart | types.DataPart, task_id: str | None = None):
    message = types.Message(role=types.Role.user, message_id=str(uuid.uuid4()), parts=[part], task_id=task_id)
    last = [event async for event in client.send_message(message)][-1]
    return last if isinstance(last, types.Message) else last[0]


async def check(url: str, streaming: bool) -> None:
    echo = await ClientFactory.connect(url, ClientConfig(streaming=streaming))
    task = await last_reply(echo, types.TextPart(text="hi"))
    assert (task.status.state, task.artifacts[0].parts[0].root.text) == (types.TaskState.completed, "echo: hi"), task
    assert (await echo.get_task(types.TaskQueryParams(id=task.id))).artifacts == task.artifacts

    bridge = await ClientFactory.connect(f"{url}/a2a/tools", ClientConfig(streaming=streaming))
    reply = await last_reply(bridge, types.DataPart(data={"tool": "add", "arguments": {"a": 2, "b": 40}}))
    assert reply.parts[0].root.text == "42", reply
    delete = types.DataPart(data={"tool": "delete", "arguments": {"id": "7"}})
    first, second = await last_reply(bridge, delete), await last_reply(bridge, delete)
    assert first.status.state == types.TaskState.input_required, first
    assert (await last_reply(bridge, types.TextPart(text="yes"), first.id)).artifacts[0].parts[
        0
    ].root.text == "deleted 7"
    assert (await bridge.cancel_task(types.TaskIdParams(id=second.id))).status.state == types.TaskState.canceled
    print(f"a2a-sdk 0.3, streaming {streaming}: echo: hi")


for streaming in [False, True]:
    asyncio.run(check(sys.argv[1], streaming))
