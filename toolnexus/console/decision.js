// Makes sure that a click decides only what its person has had in front of them.
//
// A button that decides takes no click until it has stood still for a moment. So a click that was meant for something
// else does nothing: the second of a double-click, or one that lands just as a card arrives or moves. The keyboard needs
// no such guard, since the focus stays with its element and is never given to a button that decides.

import { h } from "./dom.js";

/** Longer than a double-click, and than it takes a person to hold back a click. */
const SETTLE_MS = 700;
const CHECK_EVERY_MS = 100;
const NOTICE_MS = 4000;
const GUARDED = "button[data-decides]";

/** @type {WeakMap<HTMLElement, { place: string, since: number }>} */
let seen = new WeakMap();

/**
 * Where an element is in the layout. A person's own scrolling does not change that.
 * @param {HTMLElement} element
 */
function placeOf(element) {
  let [x, y] = [0, 0];
  for (let at = /** @type {Element | null} */ (element); at instanceof HTMLElement; at = at.offsetParent) {
    [x, y] = [x + at.offsetLeft, y + at.offsetTop];
  }
  return `${x},${y}`;
}

/** @param {HTMLElement} button */
function hasSettled(button) {
  const [place, now] = [placeOf(button), performance.now()];
  const known = seen.get(button);
  const since = known?.place === place && button.offsetParent && !document.hidden ? known.since : now;
  seen.set(button, { place, since });
  const isSettled = now - since >= SETTLE_MS;
  if (button.ariaDisabled !== String(!isSettled)) button.ariaDisabled = String(!isSettled);
  return isSettled;
}

/** @param {HTMLElement} button */
export function guard(button) {
  button.dataset.decides = "";
  button.ariaDisabled = "true";
}

/** Starts the wait anew for every button. Call it after the page has scrolled by itself. */
export function unsettle() {
  seen = new WeakMap();
}

/** @type {(shownAt: number) => boolean} Whether something that has been shown since then has had time to be seen. */
export const hasBeenSeen = (shownAt) => performance.now() - shownAt >= SETTLE_MS;

/** @param {MouseEvent} event */
function screen(event) {
  const button = event.target instanceof Element && event.target.closest(GUARDED);
  // The count of clicks is 0 for the keyboard.
  if (!(button instanceof HTMLElement) || event.detail === 0 || (event.detail === 1 && hasSettled(button))) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.detail > 1) return;
  const notice = h("p", { class: "notice warning", role: "status" }, "That click decided nothing, since the request had only just appeared or moved. Read it, and click again.");
  document.querySelector(".notice")?.remove();
  document.body.append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

const checkAll = () => /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(GUARDED)).forEach(hasSettled);

// A held Enter would press whatever gets the focus next, and again and again.
addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && !(event.target instanceof HTMLTextAreaElement) && event.preventDefault(), { capture: true });
addEventListener("click", screen, { capture: true });
document.addEventListener("visibilitychange", unsettle);
new MutationObserver(checkAll).observe(document.body, { childList: true, subtree: true });
setInterval(checkAll, CHECK_EVERY_MS);
