"""Ann and Mike use one gateway with the official SDKs, in the company that `company.py` describes.

The arguments are the gateway's program, and the script of `server-everything`.
"""

import asyncio
import contextlib
import json
import secrets
import socket
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator
from pathlib import Path

import company
import httpx2
import uvicorn
from a2a import types as a2a
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_data_part
from mcp import Client, types
from mcp.client.oauth import BrowserAuth


class Gateway:
    def __init__(self, folder: Path, base: str) -> None:
        self.folder = folder
        self.public_url = f"{base}/ai"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        jwt = {"issuer": f"{base}/idp", "audience": f"{self.public_url}/mcp", "rolesClaim": "realm_access.roles"}
        config = {
            "mcpServers": {
                "crm": {"url": f"{base}/crm/mcp", "perCaller": True},
                "everything": {"command": ["node", sys.argv[2], "stdio"], "perCaller": True},
            },
            "toolnexus": {
                "publicUrl": self.public_url,
                "store": "sqlite:tasks.db",
                "encryptionKey": secrets.token_hex(32),
                "auth": {"jwt": jwt},
                "access": [{"roles": ["staff"], "scopes": ["tools"], "tools": ["crm_*", "everything_*"]}],
                "approval": {"rules": [{"tools": ["crm_delete"], "by": {"roles": ["manager"]}}]},
                "limits": {"startupWaitMs": 60000},
            },
        }
        (folder / "mcp.json").write_text(json.dumps(config))

    async def start(self) -> None:
        self.process = await asyncio.create_subprocess_exec(
            sys.argv[1], "--addr", self.address, cwd=self.folder, stderr=asyncio.subprocess.PIPE
        )
        while not (line := await self.process.stderr.readline()).startswith(b"listening on"):
            assert line, "the gateway has ended"
        self.log = asyncio.create_task(self.process.stderr.read())

    async def kill(self) -> None:
        self.process.kill()
        await self.process.wait()


class Person:
    def __init__(self, name: str, url: str) -> None:
        self.name = name
        self.url = url
        self.browser = httpx2.AsyncClient(cookies={"user": name}, follow_redirects=True)
        self.tabs: list[asyncio.Task[httpx2.Response]] = []
        self.auth = BrowserAuth("test", open_url=self.open)

    async def open(self, url: str) -> None:
        self.tabs.append(asyncio.create_task(self.browser.get(url)))

    async def answer(self, context, params) -> types.ElicitResult:
        """Opens the page of a login, or types in the code that it has shown."""
        if params.mode == "url":
            await self.open(params.url)
            return types.ElicitResult(action="accept")
        page = await self.tabs[-1]
        assert str(page.url).startswith(self.url), page.url
        return types.ElicitResult(action="accept", content={"code": page.text.split()[3]})

    def mcp(self, mode: str) -> Client:
        return Client(f"{self.url}/mcp", mode=mode, auth=self.auth, elicitation_callback=self.answer)

    def http(self) -> httpx2.AsyncClient:
        """A client with the token that the MCP SDK has signed in for."""
        return httpx2.AsyncClient(headers={"Authorization": f"Bearer {company.issued['/idp'][self.name]}"})

    async def approve_next(self) -> dict:
        async with self.http() as http:
            while not (approvals := (await http.get(f"{self.url}/approvals")).json()["approvals"]):
                await asyncio.sleep(0.05)
            (await http.post(f"{self.url}/approvals/{approvals[0]['id']}", json={"ok": True})).raise_for_status()
            return approvals[0]


async def text(client: Client, tool: str, **arguments: str) -> str:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


async def each_has_their_own_account_and_state(ann: Client, mike: Client) -> None:
    for client in [ann, mike]:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {name for name in names if name.startswith("crm_")} == {"crm_login"}, names
        assert await text(client, "crm_login") == "logged in"
        # This tool keeps a switch in its process, which a shared one would turn off again for Mike.
        assert (await text(client, "everything_toggle-subscriber-updates")).startswith("Started")

    assert await text(ann, "crm_add", name="Acme") == "Acme"
    assert await text(mike, "crm_add", name="Globex") == "Globex"
    assert await text(ann, "crm_add", name="Initech") == "Acme, Initech"
    for client in [ann, mike]:
        assert (await text(client, "everything_toggle-subscriber-updates")).startswith("Stopped")


async def an_approval_waits_across_a_restart(gateway: Gateway, ann: Person, mike: Person) -> None:
    """The MCP SDK has no tasks yet, and a held call would end with its connection, so Ann uses A2A."""
    bridge = await create_client(f"{ann.url}/a2a/tools", ClientConfig(streaming=False, httpx_client=ann.http()))
    call = new_data_part({"tool": "crm_delete", "arguments": {"name": "Initech"}})
    message = a2a.Message(role=a2a.Role.ROLE_USER, message_id=str(uuid.uuid4()), parts=[call])
    [sent] = [event async for event in bridge.send_message(a2a.SendMessageRequest(message=message))]
    assert sent.task.status.state == a2a.TaskState.TASK_STATE_AUTH_REQUIRED, sent

    await gateway.kill()
    await gateway.start()
    approval = await mike.approve_next()

    assert (approval["requester"], approval["arguments"]) == ("ann", {"name": "Initech"}), approval
    under_way = [a2a.TaskState.TASK_STATE_AUTH_REQUIRED, a2a.TaskState.TASK_STATE_WORKING]
    while (task := await bridge.get_task(a2a.GetTaskRequest(id=sent.task.id))).status.state in under_way:
        await asyncio.sleep(0.05)
    assert task.status.state == a2a.TaskState.TASK_STATE_COMPLETED, task
    assert "deleted Initech from the account of ann" in str(task), task


@contextlib.asynccontextmanager
async def running_company() -> AsyncIterator[Gateway]:
    listener = socket.create_server(("127.0.0.1", 0))
    base = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder), base)
        app = company.make_app(base, f"http://{gateway.address}")
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
        serving = asyncio.create_task(server.serve([listener]))
        await gateway.start()
        try:
            yield gateway
        except BaseException:
            await gateway.kill()
            print((await gateway.log).decode(), file=sys.stderr)
            raise
        else:
            await gateway.kill()
        finally:
            server.should_exit = True
            await serving


async def main() -> None:
    async with running_company() as gateway:
        ann = Person("ann", gateway.public_url)
        mike = Person("mike", gateway.public_url)
        async with ann.mcp("auto") as anns, mike.mcp("legacy") as mikes:
            await each_has_their_own_account_and_state(anns, mikes)
            deleted, _ = await asyncio.gather(text(anns, "crm_delete", name="Acme"), mike.approve_next())
            assert deleted == "deleted Acme from the account of ann", deleted

        await an_approval_waits_across_a_restart(gateway, ann, mike)
        async with mike.mcp("auto") as mikes:
            assert await text(mikes, "crm_add", name="Hooli") == "Globex, Hooli"
    print("mcp 2.x and a2a-sdk 1.x: two people signed in, each with their own account, and one approved for the other")


asyncio.run(asyncio.wait_for(main(), 200))
