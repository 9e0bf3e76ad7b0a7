"""What providers demand of a request beyond its type, and what they add to OpenAI's types."""

import copy
import itertools
import re

from shapes import CHECKS, expect

# The member of a chat reply in which each profile's provider sends its reasoning.
REASONING_MEMBER = {
    "gemini": "extra_content",
    "mistral": "thinking",
    "openrouter": "reasoning_details",
    "deepseek": "reasoning_content",
    "groq": "reasoning",
    "xai": "reasoning_content",
    "together": "reasoning",
    "ollama": "reasoning",
    "llama.cpp": "reasoning_content",
    "unknown": "reasoning_content",
}
# The members that each provider takes in a chat reply or in its calls, and that OpenAI's types lack.
PLAIN_REASONING = ["reasoning", "reasoning_content"]
ADDED_MEMBERS = {
    "gemini": ["extra_content"],
    "openrouter": ["reasoning", "reasoning_details"],
    "deepseek": ["reasoning_content"],
    "groq": ["reasoning"],
    "xai": PLAIN_REASONING,
    "together": PLAIN_REASONING,
    "ollama": PLAIN_REASONING,
    "llama.cpp": PLAIN_REASONING,
    "unknown": PLAIN_REASONING,
}
ID_PATTERNS = {"mistral": "[A-Za-z0-9]{9}", "openai": ".{1,40}", "azure": ".{1,40}"}


def sdk_of(profile, path):
    operation = path.rpartition("/")[2]
    if operation != "completions":
        return operation
    return "mistral" if profile == "mistral" else "chat"


def check_request(profile, request):
    sdk = sdk_of(profile, request.path)
    body = copy.deepcopy(request.body)
    if sdk == "chat":
        for message in body["messages"]:
            for holder in [message, *message.get("tool_calls", [])]:
                for name in ADDED_MEMBERS.get(profile, []):
                    holder.pop(name, None)
    # Anthropic's SDK has dropped the temperature, which other servers in its style still take.
    if sdk == "messages" and profile != "anthropic":
        body.pop("temperature", None)

    CHECKS[sdk](body)
    {"responses": check_responses, "messages": check_messages}.get(sdk, check_chat)(profile, request.body)


def check_ids(calls, results, pattern):
    expect(calls == results and len(set(calls)) == len(calls), "request", f"one result for each of {calls}", results)
    for id in calls:
        expect(re.fullmatch(pattern, id), "request", f"an id like {pattern}", id)


def check_chat(profile, body):
    messages = body["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    results = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    check_ids(calls, results, ID_PATTERNS.get(profile, ".+"))

    limit = "max_completion_tokens" if profile in ("openai", "azure") else "max_tokens"
    expect(limit in body, "request", limit, list(body))
    roles = " ".join(message["role"] for message in messages)
    expect(profile != "mistral" or "tool user" not in roles, "request", "no user after a tool", roles)
    for message in messages:
        if "tool_calls" in message:
            is_signed = "extra_content" in message["tool_calls"][0]
            expect(profile != "gemini" or is_signed, "request", "a thought signature", message)
            expect(profile != "deepseek" or "reasoning_content" in message, "request", "reasoning", message)


def check_responses(_, body):
    ids = {
        kind: [item["call_id"] for item in body["input"] if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    }
    check_ids(ids["function_call"], ids["function_call_output"], ".{1,64}")


def check_messages(_, body):
    roles = [message["role"] for message in body["messages"]]
    alternates = roles[0] == "user" and all(one != other for one, other in itertools.pairwise(roles))
    expect(alternates, "request", "roles that alternate", roles)

    lists = [message["content"] for message in body["messages"] if isinstance(message["content"], list)]
    blocks = [block for content in lists for block in content]
    calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
    results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    check_ids(calls, results, "[A-Za-z0-9_-]+")
    budget = body.get("thinking", {}).get("budget_tokens")
    expect(budget is None or 1024 <= budget < body["max_tokens"], "request", "a budget that leaves room", budget)
