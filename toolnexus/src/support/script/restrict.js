// Removes or replaces the built-in objects that are not safe to give a script. It runs after
// `prelude.js`, which needs some of them.

/// <reference lib="esnext.iterator" />

const { apply, construct, deleteProperty } = Reflect;

// These show when memory is collected or how time passes, which differs in a replay.
for (const name of ["Atomics", "FinalizationRegistry", "SharedArrayBuffer", "WeakRef"]) {
  deleteProperty(globalThis, name);
}

// This would run code within the making of the error that stops a script.
deleteProperty(Error, "prepareStackTrace");

// The compiler must not run once memory may be refused to it.
const refuse = function () {
  throw new EvalError("a script cannot compile code");
};
refuse.prototype = Function.prototype;
for (const kind of [refuse, async function () {}, function* () {}, async function* () {}]) {
  Object.defineProperty(Object.getPrototypeOf(kind), "constructor", { value: refuse });
}
Object.assign(globalThis, { Function: refuse });
deleteProperty(globalThis, "eval");

// QuickJS follows four kinds of chain by recursion, and does not check its stack on the way, so
// a long one would end the process. Scripts do without proxies and weak collections.
deleteProperty(globalThis, "Proxy");
Object.assign(globalThis, { WeakMap: Map, WeakSet: Set });

// Iterators and bound functions get links in JavaScript, whose calls are checked.
for (const iterator of [[].values().drop(0), Iterator.from({ next: () => ({ value: 0 }) })]) {
  const prototype = Object.getPrototypeOf(iterator);
  for (const name of ["next", "return"]) {
    const method = prototype[name];
    prototype[name] = function () {
      return apply(method, this, []);
    };
  }
}

/** @type {(this: Function, self: unknown, ...first: unknown[]) => Function} */
Function.prototype.bind = function (self, ...first) {
  const target = this;
  return function (/** @type {unknown[]} */ ...rest) {
    const all = [...first, ...rest];
    return new.target ? construct(target, all) : apply(target, self, all);
  };
};
