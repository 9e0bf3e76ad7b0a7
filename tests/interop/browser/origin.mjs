// Uses a gateway from a page on an origin that it allows, and from one on an origin that it does not.

import assert from "node:assert/strict";

import { launch } from "./chromium.mjs";

const [gateway, allowed, other] = process.argv.slice(2);

/** Runs in the page. It signs in as a client would, and then calls a tool over MCP and an agent over A2A. */
async function use(gateway) {
  const post = (path, headers, method, params) =>
    fetch(gateway + path, {
      method: "POST",
      headers: { "Content-Type": "application/json", Accept: "application/json", ...headers },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    });
  const hello = { protocolVersion: "2025-11-25", capabilities: {} };

  const refusal = await post("/mcp", {}, "initialize", hello);
  const [, metadataUrl] = refusal.headers.get("WWW-Authenticate").match(/resource_metadata="([^"]*)"/);
  const metadata = await (await fetch(metadataUrl, { headers: { "MCP-Protocol-Version": "2025-11-25" } })).json();

  const token = { Authorization: "Bearer ann-token" };
  const opened = await post("/mcp", token, "initialize", hello);
  const session = { ...token, "Mcp-Session-Id": opened.headers.get("Mcp-Session-Id") };
  const called = await (await post("/mcp", session, "tools/call", { name: "whoami" })).json();
  const ended = await fetch(`${gateway}/mcp`, { method: "DELETE", headers: session });

  const card = await (await fetch(`${gateway}/a2a/tools/.well-known/agent-card.json`, { headers: token })).json();
  const message = { messageId: "m", role: "ROLE_USER", parts: [{ data: { tool: "whoami" } }] };
  const sent = await (await post("/a2a/tools", { ...token, "A2A-Version": "1.0" }, "SendMessage", { message })).json();

  const consoleApi = { method: "POST", headers: { ...token, "X-Toolnexus-Console": "1" }, body: "{}" };
  return {
    resource: metadata.resource,
    overMcp: called.result.content[0].text,
    ended: ended.status,
    card: card.url,
    overA2a: sent.result.message.parts[0].text,
    console: await fetch(`${gateway}/console/api/tools`, consoleApi).then(
      () => "reached",
      () => "blocked",
    ),
  };
}

const browser = await launch();
try {
  const page = await browser.newPage();
  await page.goto(allowed);
  assert.deepEqual(await page.evaluate(use, gateway), {
    resource: `${gateway}/mcp`,
    overMcp: "ann",
    ended: 200,
    card: `${gateway}/a2a/tools`,
    overA2a: "ann",
    console: "blocked",
  });

  await page.goto(other);
  await assert.rejects(page.evaluate(use, gateway), /Failed to fetch/);
} finally {
  await browser.close();
}
