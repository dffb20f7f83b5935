// What the review pages share. Above all, nothing acts in the first second of a page.
(() => {
  "use strict";
  const SETTLING = 1000;
  const all = (selector) => document.querySelectorAll(selector);
  let settled = false;
  let timer;

  function markButtons() {
    for (const button of all("[data-acts]")) button.ariaDisabled = settled ? null : "true";
  }

  // A click or a chord that was meant for the page before must not act on this one. The second
  // starts when the page is on screen, so a tab that was opened in the background waits too.
  function settle() {
    settled = false;
    clearTimeout(timer);
    markButtons();
    if (document.hidden) return;
    timer = setTimeout(() => {
      settled = true;
      markButtons();
    }, SETTLING);
  }
  document.addEventListener("visibilitychange", () => settled || settle());
  addEventListener("pageshow", (event) => event.persisted && settle());

  document.addEventListener(
    "click",
    (event) => {
      if (settled || !event.target.closest("[data-acts]")) return;
      event.preventDefault();
      event.stopImmediatePropagation();
    },
    true,
  );

  document.addEventListener("DOMContentLoaded", () => {
    settle();
    // Tells the server that the next page will beat, and can do without a redirect.
    for (const form of all("form[data-turns-page]")) {
      const field = { type: "hidden", name: "scripted", value: "1" };
      form.append(Object.assign(document.createElement("input"), field));
    }
    for (const select of all("select[data-submits]")) {
      select.addEventListener("change", () => select.form.requestSubmit());
    }
    // A report's page may be the answer to a POST elsewhere. A reload must ask for this one.
    const review = document.querySelector("#review");
    if (review) history.replaceState(null, "", review.getAttribute("action"));
  });

  // The list's keys. Neither decides, skips or releases anything.
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!event.key || event.target.matches("input, select, textarea")) return;
    const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
    if (!control) return;
    event.preventDefault();
    if (control.matches("button")) control.click();
    else control.focus();
  });
})();
