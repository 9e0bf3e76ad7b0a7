import { chromium } from "playwright-core";

/** Starts the Chromium that the variable `CHROMIUM` names, without the requests that it makes of its own accord. */
export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-first-run"],
  });
}
