// Keeps the [data-live] parts of the list and the board fresh, until nobody has touched the page
// for a while: polling for ever would defeat a host's idle sign-out.
(() => {
  "use strict";
  const EVERY = 10000;
  const PAUSE_AFTER = 30 * 60 * 1000;
  const paused = document.querySelector("[data-paused]");
  let lastActivity = Date.now();

  // Rows do not move under the pointer, and nothing that is ticked or focused is replaced.
  const inUse = (part) => part.querySelector("tbody:hover, button:hover, :focus, :checked");

  function update(fresh) {
    for (const part of document.querySelectorAll("[data-live]")) {
      if (!part.isConnected || inUse(part)) continue;
      const next = fresh.getElementById(part.id);
      if (!next) part.textContent = part.closest("[data-gone]")?.dataset.gone ?? "";
      else if (next.innerHTML !== part.innerHTML) part.replaceChildren(...next.childNodes);
    }
    document.title = fresh.title;
  }

  async function refresh() {
    if (Date.now() - lastActivity > PAUSE_AFTER) {
      if (paused.hidden) document.title = `${paused.dataset.paused} · ${document.title}`;
      paused.hidden = false;
      return;
    }
    paused.hidden = true;
    const options = { headers: { "X-Review-Refresh": "1" }, signal: AbortSignal.timeout(EVERY) };
    const response = await fetch(location.href, options).catch(() => null);
    const worked = Boolean(response?.ok && !response.redirected);
    document.querySelector("[data-stale]").hidden = worked;
    if (worked) update(new DOMParser().parseFromString(await response.text(), "text/html"));
  }

  function noteActivity() {
    lastActivity = Date.now();
    if (!paused.hidden) refresh();
  }
  for (const name of ["keydown", "pointerdown", "pointermove", "wheel"]) {
    document.addEventListener(name, noteActivity, { capture: true, passive: true });
  }
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    lastActivity = Date.now();
    refresh();
  });
  setInterval(refresh, EVERY);
})();
