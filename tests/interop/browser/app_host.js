// A host for MCP Apps, made of the official client and the official bridge. It runs in the browser.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  PostMessageTransport,
  RESOURCE_MIME_TYPE,
  getToolUiResourceUri,
  isToolVisibilityAppOnly,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const INFO = { name: "host", version: "1" };
/** What a view may do that declares no origins. */
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

/** Calls a tool of the page's own server, and shows its view. Returns the names of the tools for views alone. */
export async function show(name, mode) {
  const capabilities = { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } } };
  const client = new Client(INFO, { capabilities, versionNegotiation: { mode } });
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", location.href)));

  const { tools } = await client.listTools();
  const uri = getToolUiResourceUri(tools.find((tool) => tool.name === name));
  const [view] = (await client.readResource({ uri })).contents;
  if (view.mimeType !== RESOURCE_MIME_TYPE) throw new Error(`the view is ${view.mimeType}`);

  const frame = document.body.appendChild(document.createElement("iframe"));
  const bridge = new AppBridge(client, INFO, { serverTools: {} });
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  Object.assign(frame, { sandbox: "allow-scripts", csp: POLICY, width: 600, height: 600, srcdoc: view.text });
  await initialized;

  await bridge.sendToolInput({ arguments: {} });
  await bridge.sendToolResult(await client.callTool({ name, arguments: {} }));
  return {
    revision: client.getNegotiatedProtocolVersion(),
    forViews: tools.filter(isToolVisibilityAppOnly).map((tool) => tool.name),
  };
}
