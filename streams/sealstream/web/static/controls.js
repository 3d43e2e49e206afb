// Shortcuts for what forms and links already do.

import { refresh } from "./live.js";

const SETTLE_MS = 200;

function followDials(form) {
  let timer;
  async function compare() {
    if (!form.checkValidity()) return;
    const chart = document.getElementById("chart");
    const address = new URL(location.href);
    for (const { name, value } of form.querySelectorAll("[type=number]")) address.searchParams.set(name, value);
    history.replaceState(null, "", address);
    chart.ariaBusy = "true";
    if (!(await refresh().catch(() => false))) location.reload(); // which shows what was wrong
    chart.ariaBusy = "false";
  }
  form.addEventListener("input", ({ target }) => {
    for (const twin of target.parentElement.querySelectorAll("input")) if (twin !== target) twin.value = target.value;
    clearTimeout(timer);
    timer = setTimeout(compare, SETTLE_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    compare();
  });
}

async function copyLink(button) {
  try {
    await navigator.clipboard.writeText(location.href);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy link"), 2000);
  } catch {
    prompt("Copy this link", location.href); // Browsers keep the clipboard from a page on plain HTTP.
  }
}

document.querySelectorAll("[data-what-if]").forEach(followDials);
addEventListener("click", ({ target }) => target.matches("[data-copy]") && copyLink(target));
addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});
