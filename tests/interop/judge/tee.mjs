// tee.mjs LOG REVISION COMMAND...: runs a server on stdio, and writes down each message to it and from it.
// The server is asked for REVISION in `initialize`, so that one server can stand for each older revision.

import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [log, revision, command, ...args] = process.argv.slice(2);
const server = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
server.on("exit", () => process.exit());

function relay(sender, input, output) {
  return createInterface({ input }).on("line", (line) => {
    const message = JSON.parse(line);
    appendFileSync(log, `${JSON.stringify({ sender, message })}\n`);
    if (message.method === "initialize") message.params.protocolVersion = revision;
    output.write(`${JSON.stringify(message)}\n`);
  });
}

relay("Client", process.stdin, server.stdin).on("close", () => server.kill());
relay("Server", server.stdout, process.stdout);
