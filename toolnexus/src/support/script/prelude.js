// Sets up the global objects of a script, and returns the functions that `engine.rs` calls.

/// <reference lib="esnext.iterator" />

/**
 * @typedef {object} Host The functions of `host.rs`.
 * @property {(name: string, json: string) => number} call
 * @property {(line: string) => void} log
 * @property {() => string[]} names
 * @property {() => number} now
 * @property {() => number} random
 */

/** @param {Host} host */
export default (host) => {
  const { parse, stringify, rawJSON } = /** @type {any} */ (JSON);

  // The time and the random numbers come from the host, which gives a replay the same.
  const NativeDate = Date;
  const ReplayedDate = new Proxy(NativeDate, {
    apply: () => new NativeDate(host.now()).toString(),
    construct: (target, args, as) =>
      Reflect.construct(target, args.length ? args : [host.now()], as),
  });
  NativeDate.now = host.now;
  NativeDate.prototype.constructor = ReplayedDate;
  Math.random = host.random;

  const lacksAwait = () => {
    throw new TypeError("a promise is not data; an `await` is missing");
  };
  Promise.prototype.toString = lacksAwait;

  // An integer that a number cannot hold, such as a 64-bit id, is a bigint both ways.
  /** @this {bigint} */
  function toJSON() {
    if (this < -(2n ** 63n) || this >= 2n ** 64n)
      throw new RangeError("a bigint beyond 64 bits must be sent as a string");
    return rawJSON(String(this));
  }
  Object.defineProperty(BigInt.prototype, "toJSON", {
    value: toJSON,
    configurable: true,
    writable: true,
  });

  /** @type {(key: string, value: unknown, context: { source: string }) => unknown} */
  const keepDigits = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
      ? BigInt(source)
      : value;

  /**
   * Converts what JSON would silently turn into `{}`.
   * @type {(key: string, value: unknown) => unknown}
   */
  const toData = (_, value) => {
    if (typeof value !== "object") return value;
    if (value instanceof Promise) lacksAwait();
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set || value instanceof Iterator) return [...value];
    return value instanceof Error ? String(value) : value;
  };

  /**
   * A tool would get `null` for such a number, and might take that for an argument left out.
   * @type {(key: string, value: unknown) => unknown}
   */
  const toArgument = (key, value) => {
    if (typeof value === "number" && !Number.isFinite(value))
      throw new TypeError(`the argument \`${key}\` is ${value}`);
    return toData(key, value);
  };

  /** @type {(value: unknown) => string} */
  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error)
        ? stringify(value, toData)
        : String(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  };

  /** @type {(...values: unknown[]) => void} */
  const log = (...values) => host.log(values.map(show).join(" ").toWellFormed());

  /** @type {Map<number, { resolve: Function, reject: Function, error: Error, tool: string }>} */
  const calls = new Map();
  /** @type {Map<unknown, unknown>} */
  const rejections = new Map();

  /** @type {(tool: string) => (args?: unknown) => Promise<unknown>} */
  const callerOf = (tool) => async (args) => {
    // The error is made now, while the stack still has the line of the call.
    const error = new Error();
    const number = host.call(tool, stringify(args ?? {}, toArgument) ?? "null");
    return new Promise((resolve, reject) => calls.set(number, { resolve, reject, error, tool }));
  };

  /** @type {Set<string> | undefined} */
  let names;
  // Any name can be called, so that the call path decides which tools exist, and says so.
  /** @type {object} */
  const tools = new Proxy(
    {},
    {
      get: (_, name) =>
        typeof name === "symbol" || name === "then" || name === "toJSON"
          ? undefined
          : callerOf(name),
      has: (_, name) => (names ??= new Set(host.names())).has(String(name)),
      ownKeys: () => [...(names ??= new Set(host.names()))],
      getOwnPropertyDescriptor: (_, name) =>
        name in tools
          ? { value: callerOf(String(name)), enumerable: true, configurable: true }
          : undefined,
    },
  );

  Object.assign(globalThis, {
    tools,
    console: new Proxy({}, { get: () => log }),
    performance: { now: host.now },
    Date: ReplayedDate,
  });

  return {
    /** @type {(code: () => unknown) => Promise<string | undefined>} */
    run: async (code) => stringify(await code(), toData),

    /** @type {(number: number, text: string, isJson: boolean) => void} */
    resolve(number, text, isJson) {
      calls
        .get(number)
        ?.resolve(isJson ? parse(text, /\d{16}/.test(text) ? keepDigits : undefined) : text);
      calls.delete(number);
    },

    /** @type {(number: number, kind: string, message: string) => void} */
    reject(number, kind, message) {
      const call = calls.get(number);
      call?.reject(
        Object.assign(call.error, { name: "ToolError", message, tool: call.tool, kind }),
      );
      calls.delete(number);
    },

    /** @type {(promise: unknown, reason: unknown, isHandled: boolean) => unknown} */
    noteRejection: (promise, reason, isHandled) =>
      isHandled ? rejections.delete(promise) : rejections.set(promise, reason),

    /** @type {(most: number) => unknown[]} */
    unhandled: (most) => [...rejections.values()].slice(0, most),

    /** @type {(thrown: any) => [cause: string, stack: string]} */
    describe(thrown) {
      const cause =
        thrown?.name === "ToolError"
          ? `\`${thrown.tool}\` failed: ${thrown.message}`
          : show(thrown);
      return [cause.toWellFormed(), String(thrown?.stack).toWellFormed()];
    },
  };
};
