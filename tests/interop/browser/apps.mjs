// Shows an official example app through a gateway, and our own example directly, and clicks a button in each.
// The hosts are one made with the official SDK, and the console.

import assert from "node:assert/strict";

import { launch } from "./chromium.mjs";

const [hostScript, gateway, poll] = process.argv.slice(2);
const MODES = { legacy: "2025-11-25", auto: "2026-07-28" };

/** Opens the host on the origin of `server`, and has it show the view of `tool`. */
async function show(browser, server, tool, mode) {
  const page = await browser.newPage();
  page.on("pageerror", (error) => console.error(error));
  await page.goto(`${server}/healthz`);
  await page.addScriptTag({ path: hostScript });
  const { revision, forViews } = await page.evaluate(([tool, mode]) => globalThis.host.show(tool, mode), [tool, mode]);
  assert.equal(revision, MODES[mode]);
  return { page, view: page.frameLocator("iframe"), forViews };
}

/** Clicks a button, and returns the name of the tool that the host then calls. */
async function click(page, button) {
  const isCall = (request) => request.postDataJSON()?.method === "tools/call";
  const [request] = await Promise.all([page.waitForRequest(isCall), button.click()]);
  return request.postDataJSON().params.name;
}

async function useClock(browser, mode) {
  const { page, view } = await show(browser, gateway, "clock_get-time", mode);
  const time = view.locator("#server-time", { hasText: /^\d{4}-/ });
  const first = await time.textContent();

  assert.equal(await click(page, view.locator("#get-time-btn")), "get-time");

  assert.ok((await time.filter({ hasNotText: first }).textContent()) > first);
}

async function usePoll(browser, mode, votes) {
  const { page, view, forViews } = await show(browser, poll, "show_poll", mode);
  assert.deepEqual(forViews, ["vote"]);

  assert.equal(await click(page, view.getByText(`Pizza: ${votes}`)), "vote");

  await view.getByText(`Pizza: ${votes + 1}`).waitFor();
}

/** Has the console be the host, of the official SDK's view too. */
async function useInConsole(browser, server, tool) {
  const page = await browser.newPage();
  await page.goto(`${server}/console#/tools/${tool}`);
  await page.getByRole("button", { name: "Call" }).click();
  return page.frameLocator("iframe");
}

async function useBothInConsole(browser, votes) {
  const clock = await useInConsole(browser, gateway, "clock_get-time");
  const time = clock.locator("#server-time", { hasText: /^\d{4}-/ });
  const first = await time.textContent();
  await clock.locator("#get-time-btn").click();
  assert.ok((await time.filter({ hasNotText: first }).textContent()) > first);

  const lunch = await useInConsole(browser, poll, "show_poll");
  await lunch.getByText(`Pizza: ${votes}`).click();
  await lunch.getByText(`Pizza: ${votes + 1}`).waitFor();
}

const browser = await launch();
try {
  for (const [votes, mode] of Object.keys(MODES).entries()) {
    await useClock(browser, mode);
    await usePoll(browser, mode, votes);
    console.log(`both apps work with a client of ${MODES[mode]}`);
  }
  await useBothInConsole(browser, Object.keys(MODES).length);
  console.log("both apps work in the console");
} finally {
  await browser.close();
}
