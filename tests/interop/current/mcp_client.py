"""The client of mcp 2.x calls one tool of each kind, in the new revision and with a handshake."""

import asyncio
import sys

from mcp import Client, StdioServerParameters, types

OWN = [("add", {"a": 2, "b": 3}, "5"), ("delete", {"id": "7"}, "deleted 7"), ("skill", {"name": "echo"}, "own words")]
MERGED = [("everything_echo", {"message": "hi"}, "Echo: hi"), ("librarian_search", {"task": "whales"}, "found: whales")]


async def agree(context, params) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"value": "Emma"} if "book" in params.message else {})


async def check(server: str | StdioServerParameters, mode: str, calls: list) -> None:
    async with Client(server, mode=mode, elicitation_callback=agree) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        for name, arguments, expected in calls:
            result = await client.call_tool(name, arguments)
            assert name in names and not result.is_error and expected in result.content[0].text, (name, result)
        # The client checks this against the output schema.
        named = await client.call_tool("repeat", {"name": {"first": "Ann"}})
        assert named.structured_content == {"first": "Ann", "middle": None}, named
        assert (await client.call_tool("add", {"a": "two"})).is_error
        assert (client.protocol_version == "2026-07-28") == (mode == "auto"), client.protocol_version
        print(f"mcp 2.x, {client.protocol_version}: {len(names)} tools, called {[call[0] for call in calls]}")


for mode in ["auto", "legacy"]:
    asyncio.run(check(sys.argv[1], mode, [*OWN, *MERGED, ("librarian_search", {"task": "ask"}, "found: Emma")]))
    asyncio.run(check(StdioServerParameters(command=sys.argv[2], args=["--stdio"]), mode, OWN))
