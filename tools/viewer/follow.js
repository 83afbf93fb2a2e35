// Keeps the page up with a log that is being written. Everything else works without a script.

const status = document.getElementById("following");
const main = () => document.querySelector("main");
const controls = () => [...main().querySelectorAll("a, button, select, summary, [tabindex]")];
let shown = main().innerHTML;

// Swapping the page would close a menu that is open, or drop a selection or a choice not yet applied.
const inUse = () =>
  main().querySelector("select:focus") ||
  !getSelection().isCollapsed ||
  [...main().querySelectorAll("option:checked")].some((each) => each.index && !each.defaultSelected);

function swap(fresh) {
  const folds = [...main().querySelectorAll("details")].map((each) => each.open);
  const focused = controls().indexOf(document.activeElement);
  shown = fresh.innerHTML;
  main().replaceWith(fresh);
  fresh.querySelectorAll("details").forEach((each, index) => (each.open = folds[index] ?? each.open));
  controls()[focused]?.focus({ preventScroll: true });
}

async function follow() {
  if (!document.hidden) {
    try {
      const text = await (await fetch(location.href)).text();
      const page = new DOMParser().parseFromString(text, "text/html");
      const fresh = page.querySelector("main");
      status.textContent = page.getElementById("following").textContent;
      if (fresh.innerHTML !== shown && !inUse()) swap(fresh);
    } catch {
      status.textContent = "The viewer has stopped. Start it again, and reload.";
      return;
    }
  }
  setTimeout(follow, 2000);
}

setTimeout(follow, 2000);
