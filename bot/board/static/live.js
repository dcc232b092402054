// Keeps a page up to date. Only sections that changed are replaced, so reading and selecting go on undisturbed.
const EVERY_MS = 2000;
const main = document.querySelector("main");
const served = new WeakMap([...main.children].map((section) => [section, section.outerHTML]));
const opened = new Map();
let tag = "";

function show(page) {
  const fresh = [...page.querySelector("main").children];
  const old = new Map([...main.children].map((section) => [section.id, section]));
  for (const [id, section] of old) {
    if (!fresh.some((each) => each.id === id)) section.remove();
  }
  fresh.forEach((section, place) => {
    const before = old.get(section.id);
    if (before && served.get(before) === section.outerHTML) return;
    served.set(section, section.outerHTML);
    for (const details of section.querySelectorAll("details")) {
      details.open = opened.get(details.id) ?? details.open;
    }
    if (before) before.replaceWith(section);
    else main.insertBefore(section, main.children[place] ?? null);
  });
  document.title = page.title;
  main.toggleAttribute("data-live", page.querySelector("main").hasAttribute("data-live"));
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
  if (details) opened.set(details.id, !details.open);
  const subtask = document.querySelector(target.closest(".node")?.getAttribute("href") ?? ":not(*)");
  if (subtask) opened.set(subtask.id, (subtask.open = true));
});

watch();
