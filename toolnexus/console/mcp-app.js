// Shows the view of an MCP App in a sandboxed frame, and is its host.
//
// The view is someone else's code. It has an origin of its own and no network, and all that it can do is ask this host.
// The host calls only the tools of the view's own server, and shows their questions outside the frame.

import { ROOT, overview } from "./api.js";
import { failure, fill, h, isDark, outside } from "./dom.js";
import { call, readResource } from "./mcp.js";
import { ofCall } from "./question.js";
import { resultOf } from "./task.js";

/** @import { Json } from "./api.js" */
/** @typedef {{ definition: Json, source: string, origin: string | null, remoteName: string | null }} Tool */

const APPS_VERSION = "2026-01-26";
const MAX_HEIGHT = 2000;
/** How many requests of one view may be under way. */
const MAX_REQUESTS = 16;
const [METHOD_NOT_FOUND, FAILED] = [-32601, -32000];

/** @type {(tool: Tool) => string | undefined} */
export const viewOf = ({ definition: { _meta: meta } }) => meta?.ui?.resourceUri ?? meta?.["ui/resourceUri"];

/** @param {Json} params Those of `resources/read`'s content. */
function htmlOf({ text, blob }) {
  return text ?? new TextDecoder().decode(Uint8Array.from(atob(blob), (character) => character.charCodeAt(0)));
}

/** @type {(own: Tool, all: Tool[], name: string) => Tool} A view calls a tool by the name that its own server has for it. */
function findTool(own, all, name) {
  const ofServer = all.filter(({ origin, source }) => origin === own.origin && source === own.source);
  const found = ofServer.find(({ remoteName }) => remoteName === name) ?? ofServer.find(({ definition }) => definition.name === name);
  const visibility = found?.definition._meta?.ui?.visibility ?? ["app"];
  if (!found || !visibility.includes("app")) throw new Error(`This view may not call ${name}.`);
  return found;
}

/** @param {Tool} tool */
function hostContext(tool) {
  const theme = isDark() ? "dark" : "light";
  const display = { displayMode: "inline", availableDisplayModes: ["inline"], containerDimensions: { maxHeight: MAX_HEIGHT } };
  return { theme, locale: navigator.language, platform: "web", toolInfo: { tool: tool.definition }, ...display };
}

/**
 * @param {Tool} tool
 * @param {() => Tool[]} allTools
 * @param {{ arguments: Json, result: Json }} ended The call that the view is to show.
 * @param {AbortSignal} signal
 */
export function appView(tool, allTools, ended, signal) {
  const [notes, questions, links] = [h("div"), h("div", "stack"), h("div")];
  const frame = h("iframe", { sandbox: "allow-scripts allow-forms", title: `The view of ${tool.definition.name}`, src: `${ROOT}/console/frame.html` });
  /** @param {Json} message The frame's origin is opaque, so it cannot be named. */
  const post = (message) => frame.contentWindow?.postMessage(JSON.parse(JSON.stringify(message)), "*");
  /** @param {Json} message */
  const send = (message) => post({ jsonrpc: "2.0", ...message });

  /** @param {Json} params */
  const callTool = async ({ name, arguments: given = {} }) => {
    const { definition } = findTool(tool, allTools(), name);
    const shown = questions.appendChild(h("div"));
    /** @type {Parameters<typeof call>[3]} */
    const ask = (asked, respond) => fill(shown, ofCall(asked, { tool: definition.name, arguments: given }, respond).element);
    try {
      const round = await call(definition, given, signal, ask);
      return round.resultType === "task" ? await resultOf(round.taskId, shown, signal) : round;
    } finally {
      shown.remove();
    }
  };

  /** @type {Map<string, (params: Json) => Json>} */
  const handlers = new Map(Object.entries({
    ping: () => ({}),
    "tools/call": callTool,
    "ui/initialize": () => ({
      protocolVersion: APPS_VERSION,
      hostInfo: { name: overview.name, version: overview.version },
      hostCapabilities: { serverTools: {}, openLinks: {} },
      hostContext: hostContext(tool),
    }),
    "ui/open-link": ({ url }) => fill(links, h("p", "", "The view offers this link: ", outside(String(url)))) && {},
    "ui/request-display-mode": () => ({ mode: "inline" }),
    "ui/notifications/initialized": () => {
      send({ method: "ui/notifications/tool-input", params: { arguments: ended.arguments } });
      send({ method: "ui/notifications/tool-result", params: ended.result });
    },
    "ui/notifications/size-changed": ({ height }) => {
      if (Number.isFinite(height)) frame.style.height = `${Math.min(height, MAX_HEIGHT)}px`;
    },
  }));

  let underWay = 0;
  /** @param {MessageEvent} event */
  const receive = async ({ source, data }) => {
    if (source !== frame.contentWindow || typeof data?.method !== "string") return;
    /** @param {Json} outcome */
    const reply = (outcome) => "id" in data && send({ id: data.id, ...outcome });
    const handle = handlers.get(data.method);
    if (!handle) return reply({ error: { code: METHOD_NOT_FOUND, message: `The console does not support ${data.method}.` } });
    try {
      if (++underWay > MAX_REQUESTS) throw new Error("The view has too many requests under way.");
      reply({ result: await handle(data.params ?? {}) });
    } catch (error) {
      reply({ error: { code: FAILED, message: /** @type {Error} */ (error).message } });
    } finally {
      underWay--;
    }
  };
  addEventListener("message", receive, { signal });

  const place = h("div");
  const load = async () => {
    const [content] = (await readResource(viewOf(tool) ?? "", signal)).contents;
    const wanted = Object.values(content._meta?.ui?.csp ?? {}).flat();
    if (wanted.length) fill(notes, h("small", "muted", `The view asks to reach ${wanted.join(", ")}. The console lets it reach nothing, so parts of it may be missing.`));
    const html = htmlOf(content);
    frame.addEventListener("load", () => post({ html }), { once: true });
    fill(place, frame);
  };
  load().catch((error) => fill(place, failure(new Error(`Its view cannot be read: ${error.message}`))));
  // The frame sets its own height, so what stands below it can move.
  return h("div", "app stack", h("h3", "", "View"), questions, place, notes, links);
}
