// Conversations with agents, as a caller who is no operator.

import assert from "node:assert/strict";

import { MARKUP, Tab, client, run } from "./harness.mjs";

const [url] = process.argv.slice(2);
const bob = await Tab.open(url, "bob", "chat");
const { page, see, press, card } = bob;
const asked = () => page.locator(".turn.user").allTextContents();

async function talkTo(agent) {
  await page.getByLabel("Agent").selectOption(`/a2a/${agent}`);
  await see(new RegExp(`Say something to ${agent}`, "i"));
}

await run({
  async "an agent's calls show their arguments and results, and its question the call that asks"() {
    await talkTo("clerk");
    await bob.say("Add 19 and 23, then delete the draft.");
    assert.match(await card("Delete draft-7?").textContent(), /Tooldelete.*"id": "draft-7"/s);
    for (const words of ['{"a":19,"b":23}', "→ 42", "→ out of stock"]) await see(words, ".operation");
    await page.locator("summary", { hasText: "credit" }).click();
    await see("Only an operator sees this.");
    assert(!(await page.content()).includes("owes 4711"));
    await page.locator("summary", { hasText: "credit" }).click();
    await bob.look("chat-question");
  },

  async 'a typed "yes" answers the approval, and the reply is Markdown in which markup stays text'() {
    await bob.aimAt("Delete draft-7?");
    await bob.say("Yes");
    await see("Approved by bob");
    await see(MARKUP, ".markdown");
    const reply = page.locator(".markdown");
    assert.equal(await reply.locator("strong").textContent(), "42");
    assert.deepEqual(await reply.locator("td").allTextContents(), ["a", "b", "19", "23"]);
    assert.deepEqual(await reply.locator("a").evaluateAll((links) => links.map(({ href }) => href)), ["https://example.com/a", "https://example.com/pixel.png"]);
    assert.equal(await page.locator("main b, main img").count(), 0);
    await bob.say("Yes");
    await see("You have just answered");
    assert.equal((await asked()).length, 1);
    await page.emulateMedia({ colorScheme: "dark" });
    await bob.look("chat");
    await page.emulateMedia({ colorScheme: "light" });
  },

  async "a reply shows as it streams, and goes on across a reload and a lost connection"() {
    await talkTo("teller");
    await bob.say(MARKUP);
    await see(/^Once upon\s*$/);
    await page.reload();
    await see(/^Once upon\s*$/);
    await page.context().setOffline(true);
    await see("The program does not answer", "body");
    await client(url, "bob").call("go_on");
    await page.context().setOffline(false);
    await see(`Once upon a time: ${MARKUP}`);
  },

  async "a file is sent, and conversations are listed and continued after a reload and in another tab"() {
    await talkTo("reader");
    await page.locator("input[type=file]").setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("milk") });
    await bob.say("one");
    await see('read one ["notes.txt"]');
    await bob.say("two");
    await see("read two");
    await press("New chat");
    await see("Say something");
    await bob.say("other");
    await see("read other");

    const second = await Tab.open(url, "bob", `chat/${encodeURIComponent("/a2a/reader")}`);
    await second.onPhone(async () => {
      await second.press("Conversations");
      await second.page.locator(".index a", { hasText: "one" }).click();
    });
    await second.see("read two");
    await second.say("three");
    await second.see("read three");
    await second.page.reload();
    for (const words of ["read one", "read two", "read three", "Save notes.txt"]) await second.see(words);
    assert.deepEqual(await second.page.locator(".turn.user .text").allTextContents(), ["one", "two", "three"]);
    assert.equal(await second.page.locator(".index a").count(), 2);

    const stranger = await Tab.open(url, "ann", second.page.url().split("#/")[1]);
    await stranger.see("No conversations yet");
    assert.equal(await stranger.page.locator(".turn").count(), 0);
  },

  async "a double-click approves one request of two that wait, and not the one that follows it"() {
    await talkTo("keeper");
    await bob.say("a, b");
    await card("Do a?").waitFor();
    await bob.say("c");
    await card("Do c?").waitFor();
    await bob.say("yes");
    await see("More than one request is waiting");

    await page.mouse.dblclick(...(await bob.aimAt("Do a?")), { delay: 120 });
    for (const prompt of ["Do b?", "Do c?"]) await bob.aimAt(prompt);
    assert.deepEqual(await page.locator(".question.closed > .text").allTextContents(), ["Do a?"]);
  },

  async "a question that is answered in Inbox is followed here"() {
    const inbox = await Tab.open(url, "ann", "inbox");
    await inbox.card("Do b?").getByRole("button", { name: "Approve" }).click();
    await see("Approved by ann");
    await see("did a, b");
  },

  async "an approval or a message that fails while offline can be sent again"() {
    await page.context().setOffline(true);
    await press("Approve");
    await card("Do c?").getByText("The program does not answer").waitFor();
    await bob.say("d");
    await page.getByRole("button", { name: "Send again" }).waitFor();
    await page.context().setOffline(false);
    await press("Approve");
    await see("did c");
    await press("Send again");
    await bob.aimAt("Do d?");
    await bob.say("no");
    await see("Declined by bob");
    assert.deepEqual(await asked(), ["a, b", "c", "d"]);
  },

  async 'a typed "yes" does not answer the request of an earlier message'() {
    await bob.say("e");
    await bob.aimAt("Do e?");
    await bob.say("f");
    await card("Do f?").getByRole("button", { name: "Approve" }).click();
    await see("did f");
    await bob.say("yes");
    await see("An earlier request is still waiting");
    await bob.aimAt("Do e?");
  },

  async "a conversation is still there after a visit to another view"() {
    await bob.visit("tools");
    await bob.visit("chat");
    for (const words of ["did a, b", "did c", "declined: Do d?", "Do e?", "did f"]) await see(words);
    assert.deepEqual(await asked(), ["a, b", "c", "d", "e", "f"]);
  },
});
