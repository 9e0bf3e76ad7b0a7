// Decides whether what is typed in a chat answers a question, or is a new message.
//
// Typing has no card under it, so it answers only the one question that its person must have meant: that of the latest
// turn, which is in view and has been for a moment. Where that is in doubt, nothing is sent, and the chat says why.

import { hasBeenSeen } from "./decision.js";
import { hasEnded } from "./task.js";

/** @import { Turn } from "./turn.js" */

/** For this long after a decision, the same word again is taken for a repeat. */
const REPEAT_MS = 5000;
const AGAIN = "Send this again if it is a new message.";

/** @type {(card: HTMLElement, box: HTMLElement) => boolean} */
function isInView(card, box) {
  const [inner, outer] = [card.getBoundingClientRect(), box.getBoundingClientRect()];
  return Math.min(inner.bottom, outer.bottom) - Math.max(inner.top, outer.top) >= Math.min(inner.height, outer.height) / 2;
}

/** @type {(turns: Turn[]) => string | undefined} Why a bare yes or no that answers nothing may not be meant as a message. */
function doubtAbout(turns) {
  const [cards, latest] = [turns.flatMap((turn) => turn.questions), turns.at(-1)?.page?.task];
  if (cards.some((card) => card.isOpen)) return `An earlier request is still waiting. Answer that on its own card. ${AGAIN}`;
  if (cards.some((card) => performance.now() - card.answeredAt < REPEAT_MS)) return `You have just answered. ${AGAIN}`;
  return latest && !hasEnded(latest) ? `Nothing is waiting for your answer. ${AGAIN}` : undefined;
}

/**
 * @param {() => Turn[] | false} readTurns Gives the turns in their order, once they are known.
 * @param {HTMLElement} box In which the turns scroll.
 * @returns {(typed: string) => Promise<boolean>} Gives whether the text has been sent as an answer.
 */
export function typedAnswers(readTurns, box) {
  /** The text that has last been held back, which is a message if it comes again. */
  let doubted = "";
  return async (typed) => {
    const turns = readTurns();
    if (!turns || turns.some((turn) => turn.isLoading)) throw new Error("The conversation is still loading. Send this again in a moment.");
    const word = typed.trim().toLowerCase().replace(/[.!]$/, "");
    const isDecision = word === "yes" || word === "no";
    const wasDoubted = doubted === typed;
    doubted = "";

    const card = turns.at(-1)?.questions.find((question) => question.isOpen && (question.schema || isDecision));
    if (!card) {
      const doubt = isDecision && !wasDoubted && doubtAbout(turns);
      if (!doubt) return false;
      doubted = typed;
      throw new Error(doubt);
    }
    if (turns.flatMap((turn) => turn.questions).filter(({ isOpen }) => isOpen).length > 1) {
      throw new Error("More than one request is waiting. Answer each on its own card.");
    }
    if (!isInView(card.element, box)) {
      card.element.scrollIntoView({ block: "start" });
      card.shownAt = performance.now();
    }
    if (!hasBeenSeen(card.shownAt)) throw new Error("A request is waiting. Read it, and send this again if it is your answer.");
    await card.answer(card.schema ? { ok: true, value: typed } : { ok: word === "yes" });
    return true;
  };
}
