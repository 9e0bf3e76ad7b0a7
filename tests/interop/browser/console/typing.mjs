// What is typed in a chat while a question waits. The second program has two agents that ask for a value.

import assert from "node:assert/strict";

import { Tab, client, run } from "./harness.mjs";

const [url, askers] = process.argv.slice(2);
const chatWith = (at, agent) => Tab.open(at, "bob", `chat/${encodeURIComponent(`/a2a/${agent}`)}`);
const bob = await chatWith(url, "keeper");
const { page, see, card } = bob;
const states = async () => (await client(url, "bob").request("/a2a/keeper/tasks")).tasks.map(({ status }) => status.state);

/** How far the top of the open card is below the top of the conversation's box. */
const cardOffset = async () => (await card("Do first").boundingBox()).y - (await page.locator(".scroller").boundingBox()).y;

await run({
  async "a card that is taller than the conversation is shown from its top"() {
    await see("Say something");
    await bob.say(`first${"\nand more".repeat(60)}`);
    await page.locator(".question .primary[aria-disabled=false]").waitFor();
    assert((await card("Do first").boundingBox()).height > (await page.locator(".scroller").boundingBox()).height);
    assert(Math.abs(await cardOffset()) < 2);
  },

  async 'a typed "yes" brings a card that is out of view back, and does not answer it'() {
    await page.locator(".scroller").evaluate((box) => (box.scrollTop = 0));
    await bob.say("yes");
    await see("A request is waiting. Read it");
    assert(Math.abs(await cardOffset()) < 20);
    assert.deepEqual(await states(), ["TASK_STATE_INPUT_REQUIRED"]);
  },

  async 'a typed "yes" is not sent while the list of messages, a reply or its question is loading'() {
    for (const operation of ["tasks", "timeline", "question"]) {
      const path = `**/console/api/${operation}`;
      await page.route(path, () => {});
      await Promise.all([page.waitForRequest(path), page.reload()]);
      await bob.say("yes");
      await see("The conversation is still loading");
      await page.unroute(path);
    }
    assert.deepEqual(await states(), ["TASK_STATE_INPUT_REQUIRED"]);
  },

  async "the next message is the value that an agent waits for, and a peer that asks in plain text gets plain text"() {
    for (const [agent, question, answer, reply] of [
      ["greeter", "Your name?", "Bob", "Hello, Bob."],
      ["far", "Where to?", "Oslo", "Off to Oslo."],
    ]) {
      const tab = await chatWith(askers, agent);
      await tab.see("Say something");
      await tab.say("hi");
      await tab.aimAt(question, "Answer");
      await tab.say(answer);
      await tab.see(reply);
      assert.deepEqual(await tab.page.locator(".turn.user").allTextContents(), ["hi"]);
    }
  },
});
