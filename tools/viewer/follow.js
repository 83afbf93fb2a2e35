// Keeps the page up with a log that is being written, and applies a menu once it is chosen from.
// Everything else works without a script.
//
// The page is fetched again, and only what differs is changed. The elements that stay keep their focus,
// scroll position, selection and open folds, so an update never has to wait for the reader.

const PAUSE = 2000;
const PATIENCE = 10000;
const status = document.getElementById("following");
let updated = new Date();

const identity = (node) => [node.nodeName, node.id, node.dataset?.key, node.classList?.[0]].join();

// Changing a menu's options would close it.
const isBeingChosen = (node) => node.nodeName === "SELECT" && node === document.activeElement;

function update(old, fresh) {
  if (old.isEqualNode(fresh) || isBeingChosen(old)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  const chosen = fresh.value;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
  if (old.nodeName === "SELECT") old.value = chosen;
}

function updateChildren(old, fresh) {
  const spare = new Map();
  for (const child of old.childNodes) {
    if (!spare.has(identity(child))) spare.set(identity(child), []);
    spare.get(identity(child)).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(identity(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  // Moving an element resets its scroll and closes its menu, so text gives way to elements.
  let next = old.firstChild;
  for (const child of children) {
    while (child.parentNode === old && child !== next && next.nodeType === Node.TEXT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

function say(text, isWarning) {
  if (status.textContent !== text) status.textContent = text;
  status.classList.toggle("stale", isWarning);
}

const warn = (cause) => say(`${cause} This page is as of ${updated.toLocaleTimeString()}.`, true);

async function refresh() {
  const slow = setTimeout(warn, PATIENCE, "The viewer is slow to answer.");
  try {
    const address = location.href;
    const text = await (await fetch(address)).text();
    if (address !== location.href) return;
    const page = new DOMParser().parseFromString(text, "text/html");
    const focused = document.activeElement;
    for (const part of ["title", "#views", "main"]) update(document.querySelector(part), page.querySelector(part));
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    document.body.ariaBusy = null;
    updated = new Date();
    say(page.getElementById("following").textContent, false);
  } catch {
    warn("The viewer does not answer.");
  } finally {
    clearTimeout(slow);
  }
}

async function follow() {
  if (!document.hidden) await refresh();
  setTimeout(follow, PAUSE);
}

setTimeout(follow, PAUSE);

addEventListener("change", ({ target: { form } }) => {
  const chosen = [...new FormData(form)].filter(([, value]) => value);
  history.pushState({}, "", `${form.action}?${new URLSearchParams(chosen)}`);
  document.body.ariaBusy = "true";
  refresh();
});

addEventListener("popstate", () => {
  document.activeElement.blur();
  refresh();
});

addEventListener("click", async ({ target }) => {
  if (target.id !== "copy") return;
  await navigator.clipboard.writeText(document.getElementById("body").textContent);
  target.textContent = "Copied";
});
