// Follows new text only for a reader who is already at the bottom.
import { byId } from "../common/dom.js";

const NEAR_BOTTOM_PX = 48;
const scroller = byId("scroller");
const jump = byId("jump");
let following = true;
let lastTop = 0;

function readPosition() {
  const top = scroller.scrollTop;
  // Growing text also widens the gap below, so only a move upwards means that the reader has left.
  if (scroller.scrollHeight - scroller.clientHeight - top < NEAR_BOTTOM_PX) following = true;
  else if (top < lastTop) following = false;
  lastTop = top;
}

function settle() {
  const hasMessages = byId("opening").hidden;
  if (following && hasMessages) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  jump.hidden = following || !hasMessages;
}

export function jumpToLatest() {
  following = true;
  if (!byId("opening").hidden) scroller.scrollTop = 0;
  settle();
}

/** Run something that changes the transcript, keeping the reader's place. */
export function keepingPlace(change) {
  readPosition();
  change();
  settle();
}

export function startScrolling() {
  scroller.addEventListener("scroll", () => {
    readPosition();
    jump.hidden = following || !byId("opening").hidden;
  });
  // A growing composer or a phone's keyboard shrinks the view.
  new ResizeObserver(settle).observe(scroller);
  jump.addEventListener("click", () => {
    byId("transcript").focus({ preventScroll: true });
    jumpToLatest();
  });
}
