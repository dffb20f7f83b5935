// Keyboard shortcuts, and the list's refresh of its holders.
(() => {
  "use strict";
  const REFRESH_EVERY = 10000;
  const find = (selector) => document.querySelector(selector);
  const comment = find("#review [name=comment]");

  // Notices are in the address; a reload should not repeat them.
  const address = new URL(location);
  for (const name of ["decided", "skipped", "released", "none", "full", "gone"]) {
    address.searchParams.delete(name);
  }
  if (address.href !== location.href) history.replaceState(null, "", address);

  document.addEventListener("keydown", (event) => {
    if (event.isComposing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (find("dialog[open]")) return;
    const target = event.target;
    const typing = "textarea, select, input:not([type=checkbox], [type=radio])";
    if (target.matches(typing) || target.isContentEditable) {
      if (event.key === "Escape") target.blur();
      if (event.key === "Enter" && target.name === "skip_reason") find("[value=skip]").click();
      return;
    }
    const key = event.key.toLowerCase();
    const control = key === "c" ? comment : find(`[data-key="${CSS.escape(key)}"]`);
    if (!control) return;
    event.preventDefault();
    if (control.matches("button")) control.click();
    else control.focus();
  });

  for (const button of document.querySelectorAll("[data-needs-comment]")) {
    button.addEventListener("click", (event) => {
      if (!comment || comment.value.trim()) return;
      event.preventDefault();
      const hint = find("[data-draft-state]");
      hint.textContent = button.dataset.needsComment;
      hint.classList.add("hint");
      comment.focus();
    });
  }

  const help = find("[data-help]");
  if (help) {
    help.hidden = false;
    help.addEventListener("click", () => find("dialog").showModal());
  }

  find("#review [aria-invalid=true]")?.focus();

  // Rows stay where they are, so that nothing moves under the pointer.
  async function refresh() {
    if (document.hidden) return;
    const response = await fetch(location.href).catch(() => null);
    if (!response?.ok || response.redirected) return;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const update = fresh.getElementById(part.id);
      if (!update) part.textContent = part.closest("[data-gone]")?.dataset.gone ?? "";
      else if (update.innerHTML !== part.innerHTML) part.replaceChildren(...update.childNodes);
    }
  }
  if (find("[data-live]")) {
    setInterval(refresh, REFRESH_EVERY);
    document.addEventListener("visibilitychange", refresh);
  }
})();
