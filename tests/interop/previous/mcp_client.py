"""The client of mcp 1.x, which knows no stateless revision, over HTTP and stdio."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client


async def agree(context, params) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={})


async def check(transport) -> None:
    async with transport as (read, write, *_), ClientSession(read, write, elicitation_callback=agree) as session:
        greeting = await session.initialize()
        assert greeting.serverInfo.name == "surface", greeting
        assert "add" in [tool.name for tool in (await session.list_tools()).tools]
        assert (await session.call_tool("add", {"a": 2, "b": 3})).content[0].text == "5"
        assert (await session.call_tool("delete", {"id": "7"})).content[0].text == "deleted 7"
        print(f"mcp 1.x, {greeting.protocolVersion}: called add and delete")


asyncio.run(check(streamable_http_client(sys.argv[1])))
asyncio.run(check(stdio_client(StdioServerParameters(command=sys.argv[2], args=["--stdio"]))))
