// Keeps a page fresh: fetches it again, and swaps in the parts marked `data-live`.
// All markup is made, and escaped, by the server.

const PERIOD_MS = 1000;
const TIMEOUT_MS = 30_000;

/** A page that is slow to make is asked for less often. */
const REST_FACTOR = 5;

const indicator = /** @type {HTMLElement} */ (document.getElementById("status"));
const pauseButton = /** @type {HTMLButtonElement} */ (document.getElementById("pause"));
let isPaused = false;
let isPressing = false;

/**
 * @param {"live" | "paused" | "stale"} state
 * @param {string} words
 */
function indicate(state, words) {
  indicator.className = state;
  if (indicator.textContent !== words) indicator.textContent = words;
}

/**
 * Whether a swap would take away a selection, the keyboard's place or a click under way.
 * @param {Element} part
 */
function isInUse(part) {
  const selection = document.getSelection();
  const isSelected = selection?.isCollapsed === false && selection.containsNode(part, true);
  return isPressing || isSelected || part.querySelector(":focus-visible") !== null;
}

async function refresh() {
  // An address that holds a password cannot be fetched, so it is rebuilt without one.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isPaused) return;
  if (!response.ok) return indicate("stale", `Not updating: ${response.statusText || response.status}`);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !fresh.isEqualNode(part) && !isInUse(part)) part.replaceWith(fresh);
  }
  indicate("live", "Live");
}

async function keepFresh() {
  const started = performance.now();
  if (!isPaused && !document.hidden) {
    await refresh().catch(() => indicate("stale", "Not updating: no answer"));
  }
  const rest = Math.min(REST_FACTOR * (performance.now() - started), TIMEOUT_MS);
  setTimeout(keepFresh, Math.max(PERIOD_MS, rest));
}

function togglePause() {
  isPaused = !isPaused;
  pauseButton.textContent = isPaused ? "Resume" : "Pause";
  indicate(isPaused ? "paused" : "live", isPaused ? "Paused" : "Live");
}

if (document.querySelector("[data-live]")) {
  pauseButton.hidden = false;
  pauseButton.addEventListener("click", togglePause);
  for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(type, () => (isPressing = type === "pointerdown"));
  }
  indicate("live", "Live");
  setTimeout(keepFresh, PERIOD_MS);
}
