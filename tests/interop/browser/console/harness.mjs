// What the console's tests share. With SCREENSHOTS set to a folder, they leave pictures of the views there.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { launch } from "../chromium.mjs";

export const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const SCREENS = { wide: { width: 1200, height: 760 }, phone: { width: 375, height: 720 } };

const browser = await launch();
/** What no page may ever do: throw, break its content security policy, or send a request to another host. */
const faults = [];
const tabs = [];

/** One person's tab. */
export class Tab {
  /** Opens a view of the console at `url`, signed in as `who` if that is given. `prepare` gets the page before it loads. */
  static async open(url, who, view = "", prepare = undefined) {
    const page = await (await browser.newContext({ viewport: SCREENS.wide })).newPage();
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && !line.text().includes("/healthz") && faults.push(line.text()));
    page.on("request", (request) => /^(data:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()));
    const tab = Object.assign(new Tab(), { page, url });
    tabs.push(tab);
    await prepare?.(page);
    await page.goto(`${url}/console#/${view}`);
    if (who) await tab.signIn(`${who}-token`);
    return tab;
  }

  async signIn(token) {
    await this.page.getByLabel("Bearer token").fill(token);
    await this.press("Sign in");
  }

  see = (words, within = "main") => this.page.locator(within).getByText(words).filter({ visible: true }).first().waitFor();
  press = (name) => this.page.getByRole("button", { name, exact: true }).first().click();
  visit = (view) => this.page.locator(`aside a[href="#/${view}"]`).click();
  /** The card of the question that has these words. */
  card = (words) => this.page.locator(".question", { hasText: words });

  async openTool(name) {
    await this.visit("tools");
    await this.page.getByRole("searchbox").fill("");
    await this.page.locator(`.index a[href="#/tools/${name}"]`).click();
    await this.page.getByRole("heading", { name, exact: true }).waitFor();
  }

  /** Calls a tool from its form, with arguments that are given as JSON. */
  async call(name, given) {
    await this.openTool(name);
    if (await this.page.getByRole("button", { name: "Edit as JSON" }).count()) await this.press("Edit as JSON");
    if (given) await this.page.getByLabel("JSON", { exact: true }).fill(JSON.stringify(given));
    await this.press("Call");
  }

  async say(words) {
    await this.page.getByLabel("Message").fill(words);
    await this.page.keyboard.press("Enter");
  }

  /** Waits until a card's button takes clicks, and gives the point in its middle. */
  async aimAt(words, name = "Approve") {
    const button = this.card(words).getByRole("button", { name, exact: true });
    await button.click({ trial: true });
    const { x, y, width, height } = await button.boundingBox();
    return [x + width / 2, y + height / 2];
  }

  /** Checks that the view fits a wide screen and a phone, and takes a picture of each. */
  async look(name) {
    for (const screen of ["phone", "wide"]) {
      await this.page.setViewportSize(SCREENS[screen]);
      const boxes = this.page.locator("html, main, .pane, .scroller");
      assert(await boxes.evaluateAll((all) => all.every((box) => box.scrollWidth <= box.clientWidth)), `${name} fits the ${screen} screen`);
      if (process.env.SCREENSHOTS) await this.page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${screen}.png` });
    }
  }

  async onPhone(check) {
    await this.page.setViewportSize(SCREENS.phone);
    await check();
    await this.page.setViewportSize(SCREENS.wide);
  }
}

/** One person's client, which is not the console. */
export function client(url, who) {
  const request = async (path, body) => {
    const headers = { Authorization: `Bearer ${who}-token`, "Content-Type": "application/json" };
    return (await fetch(url + path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })).json();
  };
  return {
    request,
    /** Calls a tool over the bridge, and gives its task once that has ended or waits. */
    start: async (tool, given) => (await request("/a2a/tools/message:send", { message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ data: { tool, arguments: given } }] } })).task,
    /** Calls a tool over MCP, and gives the text of its result. */
    call: async (name, given) => (await request("/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: given } })).result.content[0]?.text,
    state: async ({ id }) => (await request(`/a2a/tools/tasks/${id}`)).status.state,
  };
}

/** Runs the steps in their order. */
export async function run(steps) {
  try {
    for (const [name, step] of Object.entries(steps)) {
      console.log(name);
      await step();
    }
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults);
    for (const { page } of tabs) console.error(`${page.url()}\n${(await page.locator("body").innerText()).slice(0, 3000)}`);
    throw error;
  } finally {
    await browser.close();
  }
}
