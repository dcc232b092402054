// Keeps a page up to date. Elements are changed in place, so what is scrolled, opened or selected stays so.
const EVERY_MS = 2000;
const main = document.querySelector("main");
const toggled = new WeakSet();
let tag = "";
let lastScrolled = main;

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") node.open ||= !toggled.has(node);
    else if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== fresh.getAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
  }
  patchChildren(node, fresh);
}

// A child is kept if a fresh one has its id or, lacking one, its place. Moving it would reset its scrolling.
function patchChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  for (const child of [...parent.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    const kept = child.id ? [...parent.children].find((each) => each.id === child.id) : next;
    if (kept?.nodeName === child.nodeName && kept.id === child.id) {
      while (next && next !== kept) next = discard(next);
      patch(kept, child);
      next = kept.nextSibling;
    } else {
      parent.insertBefore(child, next);
    }
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// A box that is being read keeps its place on the screen, however much is added above it.
function show(page) {
  const { top, bottom } = lastScrolled.getBoundingClientRect();
  const pinned = lastScrolled !== main && scrollY > 0 && bottom > 0 && top < innerHeight;
  patch(main, page.querySelector("main"));
  if (pinned && lastScrolled.isConnected) scrollBy(0, lastScrolled.getBoundingClientRect().top - top);
  document.title = page.title;
}

async function refresh() {
  const reply = await fetch(location.href, { headers: { "If-None-Match": tag }, signal: AbortSignal.timeout(15000) });
  if (reply.status === 401) {
    location.reload();
  } else if (reply.status === 200) {
    show(new DOMParser().parseFromString(await reply.text(), "text/html"));
    tag = reply.headers.get("ETag") ?? "";
  }
  return reply.status < 500;
}

async function watch() {
  while (main.hasAttribute("data-live")) {
    await new Promise((resume) => setTimeout(resume, EVERY_MS));
    if (!document.hidden) document.getElementById("offline").hidden = await refresh().catch(() => false);
  }
}

main.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) toggled.add(details);
  const subtask = document.querySelector(target.closest(".node")?.getAttribute("href") ?? ":not(*)");
  if (subtask) subtask.open = true;
});
main.addEventListener("scroll", ({ target }) => (lastScrolled = target), { capture: true });

watch();
