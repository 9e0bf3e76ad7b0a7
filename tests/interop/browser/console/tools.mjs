// Signing in, and the view Tools: its search, its forms, a call's questions and an MCP App.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { MARKUP, Tab, client, run } from "./harness.mjs";

const [url, nested] = process.argv.slice(2);
const ann = await Tab.open(url);
const { page, see, press } = ann;

/** Asks for a value of `schema`, and gives the card of that question. */
async function survey(schema) {
  await ann.call("survey", { schema });
  await see("Tell us.", ".question");
  return ann.card("Tell us.");
}

await run({
  async "a wrong token is refused, and the right one gets in as it is pasted from a header"() {
    await ann.signIn("wrong");
    await see("the bearer token is not known");
    await ann.look("sign-in");
    await ann.signIn(" Bearer ann-token ");
    await see("Choose a tool");
  },

  async "a token lasts across a reload, and no other tab has it"() {
    const other = await page.context().newPage();
    await other.goto(`${url}/console`);
    await other.getByLabel("Bearer token").waitFor();
    await other.close();
    await page.reload();
    await see("Choose a tool");
  },

  async "nobody is asked for a token if a proxy adds it to each request"() {
    const proxied = await Tab.open(url, undefined, "", (page) => page.setExtraHTTPHeaders({ Authorization: "Bearer bob-token" }));
    await proxied.call("whoami");
    await proxied.see("bob", ".result");
  },

  async "a tool is found and called with the keyboard alone"() {
    await page.keyboard.type("/add two\n");
    await see("The first addend.");
    await page.keyboard.type("2");
    await page.keyboard.press("Tab");
    await page.keyboard.type("40\n");
    await see(/^42$/, ".result");
    await page.getByRole("searchbox").fill("");
    await ann.look("tools");
  },

  async "a tool's name ranks before another's description"() {
    await page.getByRole("searchbox").fill("echo");
    assert.deepEqual(await page.locator(".index .name").allTextContents(), ["echo", "answer_back", "run_code"]);
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "echo", exact: true }).waitFor();
  },

  async "a held Enter opens a tool, and does not call it"() {
    const calls = [];
    page.on("request", (request) => request.url().endsWith("/mcp") && calls.push(request.postDataJSON().params.name));
    await ann.openTool("steps");
    await page.getByLabel("count").fill("1");
    await page.getByRole("searchbox").fill("steps");
    await page.keyboard.down("Enter");
    await page.getByLabel("count").focus();
    for (let count = 0; count < 5; count++) await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await ann.call("whoami");
    await see("ann", ".result");
    assert.deepEqual(calls, ["whoami"]);
  },

  async "a nested form gives the arguments, and its curl command the same result"() {
    await ann.openTool("order");
    await page.getByLabel("customer").fill("Zoë's $(shop)");
    await page.getByLabel("speed").selectOption("express");
    await page.getByLabel("serial").fill("9007199254740993");
    await press("Add to items");
    await page.keyboard.type("pot");
    await press("Add to parts");
    await page.keyboard.type("lid");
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
  },

  async "an edit as JSON is kept in the form, or stays as JSON if the form cannot hold it"() {
    const raw = page.getByLabel("JSON", { exact: true });
    await press("Edit as JSON");
    const edited = (await raw.inputValue()).replace("lid", "knob").replace("express", "standard");
    await raw.fill(edited);
    await press("Edit as a form");
    assert.equal(await page.getByLabel("name").last().inputValue(), "knob");
    await press("Edit as JSON");
    assert.equal(await raw.inputValue(), edited);

    await raw.fill('{"items": [], "unknown": 1}');
    await press("Edit as a form");
    await see("it stays as JSON");
    await press("Call");
    await see('"customer" is a required property', ".result");
  },

  async "a deep form leaves room to type on a phone"() {
    const item = (depth) => ({ name: `level ${depth}`, parts: depth < 6 ? [item(depth + 1)] : [] });
    await page.getByLabel("JSON", { exact: true }).fill(JSON.stringify({ customer: "Zoë", items: [item(1)] }));
    await press("Edit as a form");
    await ann.onPhone(async () => assert((await page.getByLabel("name").last().boundingBox()).width > 180));
    await page.getByLabel("name").last().scrollIntoViewIfNeeded();
    await ann.look("form");
  },

  async "a schema whose alternatives only require members has a field for each"() {
    await ann.openTool("locate");
    await page.getByLabel("zip").fill("0150");
    await press("Call");
    await see('"zip": "0150"', ".result");
  },

  async "markup stays text, and a picture is shown"() {
    await ann.openTool("markup");
    await press("Call");
    await page.waitForFunction(() => document.querySelector(".result img")?.naturalWidth === 80);
    for (const place of [".pane > .text", ".result .text"]) assert.equal(await page.locator(place).textContent(), MARKUP);
    assert.equal(await page.locator("main b, img[src=x]").count(), 0);
    await ann.visit("skills");
    await see(MARKUP);
    await ann.look("skills");
  },

  async "a call's questions are answered in place, and none with a required field left empty"() {
    await ann.call("enrol");
    await press("Answer");
    assert.equal(await page.locator(".question textarea:invalid").count(), 1);
    for (const [question, answer] of [["Name?", "Ann"], ["Age?", "41"]]) {
      await ann.card(question).getByLabel("value").fill(answer);
      await press("Answer");
    }
    await see("Ann is 41");
  },

  async "choices show their titles, and give their values"() {
    const size = { type: "string", title: "Size", oneOf: [{ const: "s", title: "Small" }, { const: "l", title: "Large" }] };
    const colour = { type: "string", enum: ["r", "g"], enumNames: ["Red", "Green"] };
    const card = await survey({ type: "object", properties: { size, colour }, required: ["size"] });
    await card.getByLabel("Size").selectOption({ label: "Large" });
    await card.getByLabel("colour").selectOption({ label: "Green" });
    await ann.look("question");
    await press("Answer");
    await see('told {"size":"l","colour":"g"}');
  },

  async "a tool's own question shows its call, and a double-click on it answers once"() {
    await ann.call("delete", { id: "r9" });
    await see("delete", ".facts");
    await see('"id": "r9"', ".question");
    await page.mouse.dblclick(...(await ann.aimAt("Delete r9?")));
    await see("deleted r9");
  },

  async "a question that is left is declined, so that its server can ask again"() {
    const ways = [() => ann.visit("skills"), () => ann.openTool("add"), () => page.reload()];
    for (const [count, leave] of ways.entries()) {
      await ann.call("up_ask");
      await see("Which colour?");
      await leave();
      // The server ends its call once it has an answer.
      await ann.visit("calls");
      await page.locator("tr", { hasText: /up_ask.*done/ }).nth(count).waitFor();
    }
    await ann.call("up_ask");
    await page.getByLabel("colour").fill("teal");
  },

  async "a question stays open if its answer cannot be sent, or the list of tools changes"() {
    await client(url, "bob").call("up_grow");
    await page.context().setOffline(true);
    await press("Answer");
    await see("The program does not answer", ".question");
    await page.context().setOffline(false);
    await press("Answer");
    await see("teal", ".result");
    await see("up_extra0", ".index");
  },

  async "the question of a call that has become a task stays in the Inbox when it is left"() {
    await ann.call("run_code", { code: 'return await tools.delete({ id: "r10" });' });
    await ann.card("Delete r10?").waitFor();
    await ann.look("script-form");
    await ann.visit("inbox");
    await press("Approve");
    await page.locator("article", { hasText: "Delete r10?" }).getByRole("link").click();
    await see("deleted r10", ".timeline");
  },

  async "a long call is a task, whose result is readable and which can be cancelled"() {
    await ann.call("steps", { count: 2 });
    await page.locator(".timeline .result .text", { hasText: /^done$/ }).waitFor();
    assert(!(await page.locator(".timeline").textContent()).includes('"content"'));
    await ann.call("hang");
    await see("halfway", ".timeline");
    await press("Cancel");
    await see("canceled", ".timeline");
  },

  async "an MCP App's view gets the result, and can do nothing but call its own server's tools for views"() {
    await ann.call("probe");
    await see("The view asks to reach https://tiles.example");
    await ann.card("Delete from-view?").getByRole("button", { name: "Decline" }).click();
    const lines = page.frameLocator("iframe").locator("p");
    await lines.nth(7).waitFor();
    assert.deepEqual(await lines.allTextContents(), [
      "probe has run",
      "storage: blocked",
      "parent: blocked",
      "network: blocked",
      "for_view has run",
      "This view may not call for_model.",
      "This view may not call up_pid.",
      "declined: Delete from-view? (the user declined)",
    ]);
    await ann.look("app");
  },

  async "a view can load nothing from a domain that it lists"() {
    const listed = "https://tiles.example/healthz";
    // If the policy let it through, it would be answered here, and would not leave the browser.
    await page.route(listed, (route) => route.fulfill({ body: "" }));
    const body = page.frameLocator("iframe").locator("body");
    assert.equal(await body.evaluate((_, url) => fetch(url, { mode: "no-cors" }).then(() => "loaded", () => "blocked"), listed), "blocked");
  },

  async "an agent's card is shown"() {
    await ann.visit("agents");
    await page.getByText("Card", { exact: true }).first().click();
    await see("supportedInterfaces");
    await ann.look("agents");
  },

  async "a thousand tools are searched in an app that is mounted below a path"() {
    await page.goto(`${nested}/console/`);
    await see("tool_0");
    assert.equal(await page.locator('.index a[href^="#/tools/tool_"]').count(), 1000);
    await page.getByRole("searchbox").fill("number 777");
    await page.keyboard.press("Enter");
    await press("Call");
    await see("done", ".result");
    await ann.visit("inbox");
    await see("Nothing is waiting");
    await page.context().setOffline(true);
    await see("The program does not answer", "body");
  },
});
