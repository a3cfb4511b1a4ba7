// Keeps the count of open questions current and, on the first page, adds new ones. Everything else works without it.

const POLL_MS = 1000;
const title = document.title;
const list = document.getElementById("questions");

function showQuestions(now, open) {
  // A card that is no longer open keeps its place, and new ones go last: no Approve button moves under the pointer.
  for (const card of list.children) {
    if (!open.includes(card.dataset.id)) {
      card.classList.add("closed");
      card.querySelectorAll("fieldset").forEach((fields) => (fields.disabled = true));
    }
  }
  list.append(...now.children);
  document.getElementById("none").hidden = list.children.length > 0;
}

async function refresh() {
  const known = list && [...list.querySelectorAll(".question:not(.closed)")].map((card) => card.dataset.id);
  const response = await fetch(list ? `/live?known=${known.join("+")}` : "/live");
  if (!response.ok) throw new Error(response.statusText);
  const now = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("now");
  if (now.dataset.halted !== document.querySelector(".top").dataset.halted) location.reload();

  const open = now.dataset.open.split(" ").filter(Boolean);
  const count = document.getElementById("count");
  const shown = open.length ? String(open.length) : "";
  if (count.textContent !== shown) count.textContent = shown;
  document.title = shown ? `(${shown}) ${title}` : title;
  if (list) showQuestions(now, open);
}

async function poll() {
  const answered = await refresh().then(() => true, () => false);
  document.getElementById("offline").hidden = answered;
  setTimeout(poll, POLL_MS);
}

poll();
