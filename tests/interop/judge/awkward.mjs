// A modern server on stdio that sends what older revisions do not have, and some things that none has.

import { createInterface } from "node:readline";

const anyObject = { type: "object" };
const tools = [
  { name: "list", inputSchema: anyObject, outputSchema: { type: "array", items: { type: "integer" } } },
  { name: "nothing", inputSchema: { type: "object", properties: { any: true } }, outputSchema: { type: "null" } },
  { name: "sloppy", title: null, annotations: null, icons: [{}], inputSchema: { type: "object", required: null } },
];
const calls = {
  list: { content: [], structuredContent: [2, 3] },
  nothing: { content: [], structuredContent: null },
  sloppy: {
    content: [
      { type: "text", text: "hi", annotations: null },
      { type: "image", data: "AAAA" },
      { type: "video", url: "v://1" },
      { type: "resource_link", uri: "odd://1", size: null },
    ],
  },
};

function resultOf(method, params) {
  switch (method) {
    case "server/discover":
      return { supportedVersions: ["2026-07-28"], capabilities: { tools: {}, resources: {}, prompts: {} } };
    case "tools/call":
      return calls[params.name];
    case "prompts/get":
      return { description: null, messages: calls.sloppy.content.map((content) => ({ role: "system", content })) };
    case "resources/read":
      return { contents: [{ text: "odd", mimeType: null }, { uri: null, text: null }] };
    case "completion/complete":
      return { completion: { values: [...Array(200).keys()].map(String), total: null, hasMore: null } };
    default:
      return {
        tools,
        prompts: [{ name: "sloppy", arguments: null }],
        resources: [{ uri: "odd://1", description: null, annotations: { lastModified: "2026-01-12T15:00:58.1" } }],
        resourceTemplates: [],
        ttlMs: 3_600_000,
      };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result: { resultType: "complete", ...resultOf(method, params) } }));
}
