// Each caller's login to a server. Ann has logged in, Bob has been asked to, and Mia is the operator.

import assert from "node:assert/strict";

import { Tab, run } from "./harness.mjs";

const [url] = process.argv.slice(2);

await run({
  async "an operator sees everyone's login, and can look one up"() {
    const mia = await Tab.open(url, "mia", "servers");
    await mia.see("needs a login");
    assert.deepEqual((await mia.page.locator(".accounts li").allTextContents()).slice(0, 2), ["annlogged in", "bobneeds a login"]);
    await mia.look("logins");
    await mia.page.getByLabel("Caller").fill("zoe");
    await mia.see("zoe", ".accounts");
  },

  async "a caller sees their own, and can start to log in"() {
    const bob = await Tab.open(url, "bob", "servers");
    await bob.see("Your login");
    assert.deepEqual(await bob.page.locator(".accounts li").allTextContents(), ["bobneeds a login"]);
    await bob.page.getByRole("link", { name: "Log in" }).click();
    await bob.press("Call");
    await bob.card("Log in to").getByRole("link").waitFor();
  },
});
