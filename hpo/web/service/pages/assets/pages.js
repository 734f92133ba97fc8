// Optional enhancements: every page also works without script.
const POLL_INTERVAL_MS = 1500;

/** Change only the nodes that differ, so that focus, selection and typed text survive. */
function patchNode(current, next) {
  if (current.isEqualNode(next)) return;
  if (!current.cloneNode().isEqualNode(next.cloneNode())) return current.replaceWith(next);
  const [children, nextChildren] = [[...current.childNodes], [...next.childNodes]];
  children.forEach((child, index) =>
    nextChildren[index] ? patchNode(child, nextChildren[index]) : child.remove(),
  );
  current.append(...nextChildren.slice(children.length));
}

async function refreshRegion(region) {
  const response = await fetch(region.dataset.live).catch(() => null);
  if ([401, 404].includes(response?.status)) return location.assign(region.dataset.live);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  patchNode(region, page.getElementById(region.id));
}

async function pollRegion(region) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (!document.hidden) await refreshRegion(region).catch(console.error);
  }
}

document.querySelectorAll("[data-live]").forEach(pollRegion);

document.addEventListener("submit", (event) => {
  const { confirm: question, busy } = event.target.dataset;
  if (question && !confirm(question)) event.preventDefault();
  if (busy) event.target.ariaBusy = "true";
});

// A page that is restored from the back-forward cache would still be marked as busy.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

document.addEventListener("change", ({ target }) => {
  if (target.closest("[data-submit-on-change]")) target.form.requestSubmit();
  if (target.dataset.maxBytes) {
    const isTooLarge = target.files[0]?.size > Number(target.dataset.maxBytes);
    target.setCustomValidity(isTooLarge ? "This file exceeds the server's limit." : "");
  }
});
