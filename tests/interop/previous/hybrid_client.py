"""PyPI's toolnexus takes our agent as a peer."""

import asyncio
import sys

import toolnexus


async def main(url: str) -> None:
    peer = toolnexus.agent(f"{url}/.well-known/agent-card.json", poll_every=20)
    toolkit = await toolnexus.create_toolkit(agents=[peer], builtins=False)
    result = await toolkit.execute("Echo_echo", {"task": "hi"})
    assert (result.output, result.is_error) == ("echo: hi", False), result
    print(f"PyPI toolnexus: {result.output}")


asyncio.run(main(sys.argv[1]))
