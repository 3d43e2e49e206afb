// Keeps a page up to date by swapping in parts that the server rendered. Nothing here builds markup.

const CHANGES_MS = 1000;
const STATUS_MS = 10000;
const pulse = document.getElementById("pulse");
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let latestRefresh = 0;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const keysIn = (part) => [...part.querySelectorAll("[data-key]")];
const identity = (control) => `${control.getAttribute("href")} ${control.name} ${control.value}`;

async function pageAt(address) {
  const response = await fetch(address);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function showLocalTimes(part) {
  const styles = { full: { dateStyle: "medium", timeStyle: "short" }, clock: { timeStyle: "short" } };
  for (const [name, style] of Object.entries(styles)) {
    const format = new Intl.DateTimeFormat([], { ...style, hourCycle: "h23" });
    for (const time of part.querySelectorAll(`time[data-style=${name}]`)) {
      time.textContent = format.format(new Date(time.dateTime));
    }
  }
}

// Whether someone has chosen or typed something here that they have not sent yet.
function isBeingEdited(part) {
  const options = [...part.querySelectorAll("option")];
  return part.querySelector("select:focus") || options.some((option) => option.selected !== option.defaultSelected);
}

function swap(part, next) {
  if (!next || rendered.get(part.id) === next.innerHTML || isBeingEdited(part)) return;
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  const known = new Set(keysIn(part).map((item) => item.dataset.key));
  rendered.set(part.id, next.innerHTML);
  part.className = next.className;
  part.replaceChildren(...next.childNodes);
  showLocalTimes(part);
  for (const item of keysIn(part)) item.classList.toggle("fresh", !known.has(item.dataset.key));
  if (focused) {
    [...part.querySelectorAll("a, button")].find((each) => identity(each) === focused)?.focus({ preventScroll: true });
  }
}

// Returns false if the server had no such page to give.
export async function refresh() {
  const number = ++latestRefresh;
  const page = await pageAt(location.href);
  if (!page.body.dataset.stamp) return false;
  if (number === latestRefresh) {
    for (const part of document.querySelectorAll("[data-live]")) swap(part, page.getElementById(part.id));
    document.body.dataset.stamp = page.body.dataset.stamp;
  }
  return true;
}

async function isUpToDate() {
  const { changes, stamp } = document.body.dataset;
  const response = await fetch(changes);
  return response.ok && ((await response.text()) === stamp || refresh());
}

async function watchChanges() {
  const isLive = await isUpToDate().catch(() => false);
  const word = isLive ? "Live" : "Offline";
  if (pulse.textContent !== word) pulse.textContent = word;
  pulse.classList.toggle("lost", !isLive);
}

// One call at a time, and none while the tab is hidden.
async function repeat(step, ms) {
  for (;;) {
    if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
    await step().catch(() => {}); // The pulse says when the server is gone.
    await sleep(ms);
  }
}

showLocalTimes(document);
if (document.body.dataset.changes) repeat(watchChanges, CHANGES_MS);
for (const part of document.querySelectorAll("[data-from]")) {
  repeat(async () => swap(part, (await pageAt(part.dataset.from)).getElementById(part.id)), STATUS_MS);
}
