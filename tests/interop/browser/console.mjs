// Uses every view of the console. With SCREENSHOTS set to a folder, it leaves a picture of each there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { launch } from "./chromium.mjs";

const [url, nested] = process.argv.slice(2);
const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
page.on("request", (request) => /^(data:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()));

const see = (words, within = "main") => page.locator(within).getByText(words).filter({ visible: true }).first().waitFor();
const press = (name) => page.getByRole("button", { name, exact: true }).first().click();
const visit = (view) => page.locator(`nav a[href="#/${view}"]`).click();
const shot = (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
const post = (path, data, who = "bob") => page.request.post(url + path, { data, headers: { Authorization: `Bearer ${who}-token` } });

async function open(tool) {
  await visit("tools");
  await page.getByRole("searchbox").fill("");
  await page.locator(`.index a[href="#/tools/${tool}"]`).click();
  await page.getByRole("heading", { name: tool, exact: true }).waitFor();
}

async function say(words) {
  await page.getByLabel("Message").fill(words);
  await page.keyboard.press("Enter");
}

const steps = {
  async "a wrong token is refused, and the right one gets in"() {
    await page.goto(`${url}/console`);
    await page.getByLabel("Bearer token").fill("wrong");
    await press("Sign in");
    await see("the bearer token is not known");
    await shot("sign-in");
    await page.getByLabel("Bearer token").fill("ann-token");
    await press("Sign in");
    await see("Choose a tool");
  },

  async "a tool is found and called with the keyboard alone"() {
    await page.keyboard.type("/add two\n");
    await see("The first addend.");
    await page.keyboard.type("2");
    await page.keyboard.press("Tab");
    await page.keyboard.type("40\n");
    await see(/^42$/, ".result");
    await page.getByRole("searchbox").fill("");
    await shot("tools");
  },

  async "a nested form gives the arguments, and its curl command the same result"() {
    await open("order");
    await page.getByLabel("customer").fill("Zoë's $(shop)");
    await page.getByLabel("speed").selectOption("express");
    await page.getByLabel("serial").fill("9007199254740993");
    await press("Add to items");
    await page.keyboard.type("pot");
    await press("Add to parts");
    await page.keyboard.type("lid");
    await shot("form");
    await page.getByLabel("extra").fill("{oops");
    await press("Call");
    await see("extra:", ".failure");
    await page.getByLabel("extra").fill("[1]");
    await press("Call");
    const expected = `{"customer":"Zoë's $(shop)","speed":"express","serial":9007199254740993,"items":[{"name":"pot","parts":[{"name":"lid"}]}],"extra":[1]}`;
    assert.equal((await page.locator(".result").textContent()).replace(/\n */g, "").replaceAll('": ', '":'), expected);
    const command = await page.locator(".curl").textContent();
    assert(!command.includes("ann-token"));
    assert(execFileSync("sh", ["-c", command], { env: { ...process.env, TOKEN: "ann-token" }, stdio: "pipe" }).includes(expected));
    await press("Edit as JSON");
    await page.getByLabel("JSON", { exact: true }).fill('{"items": []}');
    await press("Call");
    await see('"customer" is a required property', ".result");
  },

  async "markup stays text, and a picture is shown"() {
    await open("markup");
    await press("Call");
    await page.waitForFunction(() => document.querySelector(".result img")?.naturalWidth === 80);
    for (const place of [".pane > .text", ".result .text"]) assert.equal(await page.locator(place).textContent(), MARKUP);
    assert.equal(await page.locator("main b, img[src=x]").count(), 0);
    await visit("skills");
    await see(MARKUP);
    await shot("skills");
  },

  async "a call's questions are answered in place, and a long call is a task that can be cancelled"() {
    await open("enrol");
    await press("Call");
    for (const [question, answer] of [["Name?", "Ann"], ["Age?", "41"]]) {
      await see(question);
      await page.locator(".question").getByLabel("value").fill(answer);
      await press("Answer");
    }
    await see("Ann is 41");
    await open("hang");
    await press("Call");
    await see("halfway");
    await press("Cancel");
    await see("canceled", ".timeline");
  },

  async "an operator approves another caller's waiting task"() {
    await visit("inbox");
    await see("Nothing is waiting");
    const start = async (data) => (await (await post("/a2a/tools/message:send", { message: { messageId: data.tool, role: "ROLE_USER", parts: [{ data }] } })).json()).task;
    await start({ tool: "enrol" });
    await page.getByLabel("value").fill("half a na");
    const { id } = await start({ tool: "delete", arguments: { id: "7" } });
    await see("Delete 7?");
    await see("2", "nav");
    await shot("inbox");
    await press("Approve");
    await page.getByText("Delete 7?").waitFor({ state: "detached" });
    assert.equal(await page.getByLabel("value").inputValue(), "half a na");
    await visit("tasks");
    await page.locator(`.index a[href*="${id}"]`).click();
    await see("deleted 7", ".timeline");
    await shot("tasks");
  },

  async "a reply streams in, and an agent's calls and questions are shown"() {
    await visit("chat");
    await say("Add 19 and 23, then delete the draft.");
    await see("Delete draft-7?");
    await see("out of stock", ".made");
    await shot("chat-question");
    await press("Approve");
    await see("It comes to 42, and the draft is gone.");
    await page.emulateMedia({ colorScheme: "dark" });
    await shot("chat");
    await page.getByLabel("Agent").selectOption("/a2a/teller");
    await see("Say something to Teller");
    await say(MARKUP);
    await see(/^Once upon $/);
    await post("/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "go_on" } });
    await see(`Once upon a time: ${MARKUP}`);
  },

  async "calls, servers and cards are shown"() {
    await visit("calls");
    await see("out of stock", "table");
    await shot("calls");
    await page.emulateMedia({ colorScheme: "light" });
    await visit("servers");
    await see("no licence for");
    assert(!(await page.content()).includes("hunter2"));
    await shot("servers");
    const [response] = await Promise.all([page.waitForResponse(/reconnect/), press("Reconnect")]);
    assert(response.ok());
    await visit("agents");
    await page.getByText("Card", { exact: true }).first().click();
    await see("supportedInterfaces");
    await shot("agents");
  },

  async "every view fits a narrow screen"() {
    await page.setViewportSize({ width: 375, height: 720 });
    for (const [view, words] of [["tools", "add"], ["chat", "Clerk"], ["inbox", "Name?"], ["tasks", "completed"], ["calls", "done"], ["servers", "billing"], ["tools/order", "customer"]]) {
      await page.goto(`${url}/console#/${view}`);
      await see(words);
      assert(await page.evaluate(() => [...document.querySelectorAll("html, main")].every((box) => box.scrollWidth <= box.clientWidth)), view);
      await shot(`narrow-${view.replace("/", "-")}`);
    }
  },

  async "a thousand tools are searched in an app that is mounted below a path"() {
    await page.goto(`${nested}/console/`);
    await see("tool_0");
    assert.equal(await page.locator(".index a").count(), 1000);
    await page.getByRole("searchbox").fill("number 777");
    await page.keyboard.press("Enter");
    await press("Call");
    await see("done", ".result");
    await page.context().setOffline(true);
    await see("The program does not answer", "body");
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
  }
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
