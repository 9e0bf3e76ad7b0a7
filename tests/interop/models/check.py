"""Usage: check.py FIXTURE PAGE

Serves an agent with each set-up of the page in turn, and with each other profile and style. All of them continue one
stored conversation, so each provider is also sent what the one before it has said. Every request is checked.
"""

import base64
import contextlib
import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import urllib.request
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from certificates import check_certificates
from rules import REASONING_MEMBER, check_request, sdk_of
from shapes import Misfit
from stand_in import FILES, SIGNATURE, StandIn

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# The profile that each set-up of the page must get, the path of its requests, and the variable with its key.
DOCUMENTED = {
    "OpenAI": ("openai", "/v1/responses", "OPENAI_API_KEY"),
    "Anthropic": ("anthropic", "/v1/messages", "ANTHROPIC_API_KEY"),
    "Azure OpenAI": ("azure", "/openai/v1/responses", "AZURE_OPENAI_API_KEY"),
    "Gemini": ("gemini", "/v1beta/openai/chat/completions", "GEMINI_API_KEY"),
    "Mistral": ("mistral", "/v1/chat/completions", "MISTRAL_API_KEY"),
    "OpenRouter": ("openrouter", "/api/v1/chat/completions", "OPENROUTER_API_KEY"),
    "Ollama": ("ollama", "/v1/chat/completions", None),
    "llama.cpp": ("llama.cpp", "/v1/chat/completions", None),
    "Proxies and private CAs": ("openai", "/v1/chat/completions", "GATEWAY_KEY"),
}
ATTACHMENTS = {"image/png": b"\x89PNG", "application/pdf": b"%PDF-1.4\n\xfe", "audio/mpeg": b"ID3\xfe"}


@dataclass
class Setup:
    name: str
    profile: str
    path: str
    key: str | None
    llm: dict
    # Whether the proxy and the CA come from the environment, and not from the config.
    uses_environment: bool = False


def setups(page):
    found = {}
    for heading, text in re.findall(r"^### (.+?)\n(.*?)(?=^##)", page.read_text(), re.MULTILINE | re.DOTALL):
        config = json.loads(re.search(r"```json\n(.*?)```", text, re.DOTALL)[1])
        found[heading] = Setup(heading, *DOCUMENTED[heading], config["toolnexus"]["llm"])
    assert found.keys() == DOCUMENTED.keys(), found.keys()

    def variant(base, name, path, **llm):
        return replace(found[base], name=name, path=path, llm=found[base].llm | llm)

    def at(profile, url, path, key, **llm):
        return Setup(
            f"{profile} {llm.get('style', '')}".strip(), profile, path, key, {"baseUrl": url, "model": "m"} | llm
        )

    unknown = "https://other.example/v1"
    return [
        *found.values(),
        variant("OpenAI", "OpenAI in chat", "/v1/chat/completions", style=None),
        variant("Azure OpenAI", "Azure in chat", "/openai/v1/chat/completions", style="openai"),
        variant("Anthropic", "older Claude", "/v1/messages", profileOverrides={"reasoning": "budget"}),
        at("deepseek", "https://api.deepseek.com", "/chat/completions", "DEEPSEEK_API_KEY"),
        at("groq", "https://api.groq.com/openai/v1", "/openai/v1/chat/completions", "GROQ_API_KEY"),
        at("xai", "https://api.x.ai/v1", "/v1/chat/completions", "XAI_API_KEY"),
        at("together", "https://api.together.xyz/v1", "/v1/chat/completions", "TOGETHER_API_KEY"),
        replace(at("unknown", unknown, "/v1/chat/completions", None, style="openai"), uses_environment=True),
        at("unknown", unknown, "/v1/messages", None, style="anthropic"),
        at("unknown", unknown, "/v1/responses", None, style="responses"),
    ]


@contextlib.contextmanager
def serving(fixture, folder, stand_in, setup, options, keys):
    llm = setup.llm | options | {"maxOutputTokens": 4000, "compactAbove": 9000, "outputChars": 1000, "retries": 0}
    environment = {"PATH": os.environ["PATH"], "FIXTURE_TYPED": "1", "EGRESS_PROXY": stand_in.url} | keys
    if setup.uses_environment:
        environment |= {"HTTPS_PROXY": stand_in.url, "SSL_CERT_FILE": str(folder / "company-ca.pem")}
    elif "proxy" not in llm:
        # With the proxy in both places, no single mistake can send a request to a real host.
        environment["HTTPS_PROXY"] = stand_in.url
        llm |= {"proxy": stand_in.url, "caFile": "company-ca.pem"}

    links = {"type": "array", "uniqueItems": True, "items": {"type": "string", "format": "uri"}}
    tool = {"inputSchema": {"type": "object", "properties": {"links": links}}}
    tools = {path[1:]: tool | {"url": stand_in.url + path} for path in FILES}
    config = {"a2a": {"name": "Desk"}, "toolnexus": {"llm": llm, "http": tools, "store": "sqlite:tasks.db"}}
    (folder / "mcp.json").write_text(json.dumps(config))

    with subprocess.Popen([fixture], cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = []
            while not (line := process.stderr.readline()).startswith("listening on "):
                assert line, "".join(log)
                log.append(line)
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield line.split()[-1]
        finally:
            process.terminate()
            process.wait()


def send(url, parts, context, is_streamed):
    message = {"messageId": str(uuid.uuid4()), "contextId": context, "role": "ROLE_USER", "parts": parts}
    method = "SendStreamingMessage" if is_streamed else "SendMessage"
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json", "A2A-Version": "1.0"})
    reply = DIRECT.open(request, timeout=60).read().decode()
    assert "TASK_STATE_COMPLETED" in reply, reply[-1500:]


def converse(url, stand_in, is_streamed):
    """Sends each file that the card lists, has the tools called twice, and asks for a typed answer."""
    card = json.load(DIRECT.open(f"{url}/.well-known/agent-card.json", timeout=60))
    files = {kind: base64.b64encode(data).decode() for kind, data in ATTACHMENTS.items()}
    files = {kind: data for kind, data in files.items() if kind in card["defaultInputModes"]}
    parts = [{"raw": data, "mediaType": kind, "filename": "attachment"} for kind, data in files.items()]

    for prompt, wants_calls in [
        ([{"text": "Go on."}], False),
        ([{"text": "Read these."}, *parts], True),
        ([{"text": "word " * 4000}], False),
        ([{"text": "Once more."}], True),
    ]:
        stand_in.wants_calls = wants_calls
        send(url, prompt, "long", is_streamed)
    send(f"{url}/a2a/plotter", [{"text": "Where?"}], str(uuid.uuid4()), is_streamed)
    return files


def check_all(setup, requests, files, keys):
    for request in requests:
        try:
            check_request(setup.profile, request)
        except Misfit as misfit:
            sys.exit(f"{setup.name}: {misfit}")
        assert request.path == setup.path, (setup.name, request.path)
        sent_key = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        assert sent_key == keys.get(setup.key, ""), (setup.name, sent_key)

    # The check is worth only as much as the conversation has in it.
    text = json.dumps([request.body for request in requests])
    wanted = ["Sum up this part", "A summary of the conversation", "call `read_output`", *files.values()]
    if setup.profile in REASONING_MEMBER or not setup.path.endswith("completions"):
        wanted.append(SIGNATURE)
    if "application/pdf" in files:
        wanted.append(base64.b64encode(FILES["/document"][1]).decode())
    for piece in wanted:
        assert piece in text, f"{setup.name}: no request has {piece}"


def check_the_checks(setup, request):
    """Spoils a request that has passed in several ways, each of which must then fail."""
    items = "input" if "input" in request.body else "messages"
    for spoil in [
        lambda body: body.update(unknown=1),
        lambda body: body.update(model=7),
        lambda body: body[items][-1].update(unknown=1),
        lambda body: body[items].append({"role": "user", "content": [{"type": "unknown", "text": ""}]}),
    ]:
        spoilt = copy.deepcopy(request)
        spoil(spoilt.body)
        with contextlib.suppress(Misfit):
            check_request(setup.profile, spoilt)
            sys.exit(f"{setup.name}: a spoilt request has passed")


def main():
    fixture, page = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    stand_in = StandIn()
    all_setups = setups(page)
    keys = {setup.key: f"key-of-{setup.key.lower()}" for setup in all_setups if setup.key}
    plain = {"temperature": 0.3, "toolChoice": {"tool": "picture"}}
    reasoning = {"temperature": 0.3, "reasoningEffort": "minimal", "toolChoice": "required", "strict": True}

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stand_in.ca.cert_pem.write_to_path(folder / "company-ca.pem")
        check_certificates(fixture, folder, stand_in)
        for setup in all_setups:
            stand_in.requests = []
            stand_in.reasoning_member = REASONING_MEMBER.get(setup.profile)
            for options, is_streamed in [(plain, False), (reasoning, True)]:
                with serving(fixture, folder, stand_in, setup, options, keys) as url:
                    files = converse(url, stand_in, is_streamed)

            check_all(setup, stand_in.requests, files, keys)
            check_the_checks(setup, stand_in.requests[-1])
            sdk = sdk_of(setup.profile, setup.path)
            print(f"{setup.name}: {len(stand_in.requests)} requests fit the type `{sdk}`, with {', '.join(files)}")


if __name__ == "__main__":
    main()
