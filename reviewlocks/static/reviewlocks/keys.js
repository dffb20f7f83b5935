// The review page's keyboard: plain typing goes to the comment, and only chords act.
(() => {
  "use strict";
  const find = (selector) => document.querySelector(selector);
  const all = (selector) => document.querySelectorAll(selector);
  const comment = () => find("#review [name=comment]");
  // On a Mac, Option alone types letters such as å. Elsewhere, Ctrl+Alt does (AltGr).
  const onMac = /Mac|iPhone|iPad/.test(navigator.platform);
  const isChord = (event) => event.altKey && !event.metaKey && event.ctrlKey === onMac;
  const TAKES_TEXT =
    "textarea, select, input:not([type=checkbox], [type=radio], [type=submit], [type=button])";
  let early = ""; // typed before the comment box had arrived

  function goToComment() {
    const box = comment();
    box?.focus({ preventScroll: true });
    box?.setSelectionRange?.(box.value.length, box.value.length);
  }

  function append(box, text) {
    box.value += text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function chord(event) {
    // By the letter where the layout gives a Latin one, else by the key's place.
    const latin = /^[a-z0-9]$/i.test(event.key);
    const key = latin ? event.key : event.code.replace(/^(Key|Digit)/, "").replace("Slash", "?");
    const name = event.key === "?" ? "?" : key.toLowerCase();
    const button =
      name === "enter" ? event.target.closest("button") : find(`[data-chord="${CSS.escape(name)}"]`);
    if (!button && name !== "c") return;
    event.preventDefault();
    if (event.repeat) return;
    if (button) button.click();
    else goToComment();
  }

  function plainKey(event) {
    const target = event.target;
    if (target.matches(TAKES_TEXT) || target.isContentEditable) return;
    const presses = event.key === " " || event.key === "Enter";
    const acts = target.closest("[data-acts]");
    if (presses && !acts && target.matches("a, button, input, summary")) return;
    const composes = ["Process", "Dead"].includes(event.key);
    if (!presses && !composes && [...event.key].length > 1) return;
    if (comment()) {
      // The browser then types the key into the box that has the focus.
      goToComment();
      comment().scrollIntoView({ block: "nearest" });
    } else if (!composes) {
      early += event.key === "Enter" ? "\n" : event.key;
      event.preventDefault();
    }
  }

  document.addEventListener(
    "keydown",
    (event) => {
      // Safari ends a composition with a key whose isComposing is false, but whose keyCode is 229.
      const composing = event.isComposing || event.keyCode === 229;
      if (!event.key || find("dialog[open]")) return;
      if (isChord(event)) {
        if (!composing) chord(event);
      } else if (!event.metaKey && (!event.ctrlKey || event.altKey)) plainKey(event);
      else if (event.key === "v" && !event.target.matches(TAKES_TEXT)) goToComment();
    },
    true,
  );
  document.addEventListener("reviewclaimed", goToComment);

  document.addEventListener("DOMContentLoaded", () => {
    const label = (key) => {
      const text = `${onMac ? "⌃⌥" : "Alt+"}${key.length > 1 ? key : key.toUpperCase()}`;
      return Object.assign(document.createElement("kbd"), { textContent: text });
    };
    for (const cell of all("[data-names-chord]")) cell.append(label(cell.dataset.namesChord));
    for (const button of all("[data-chord]")) {
      const key = button.dataset.chord;
      button.ariaKeyShortcuts = `${onMac ? "Control+" : ""}Alt+${key.toUpperCase()}`;
      button.append(" ", Object.assign(label(key), { ariaHidden: "true" }));
    }
    find("[data-help]").hidden = false;
    find("[data-help]").addEventListener("click", () => {
      // Closing gives the focus back at once, whereas a key can come before the close event.
      goToComment();
      find("dialog").showModal();
    });

    for (const button of all("[data-needs-comment]")) {
      button.addEventListener("click", (event) => {
        if (!comment() || comment().value.trim()) return;
        event.preventDefault();
        const hint = find("[data-draft-state]");
        hint.textContent = button.dataset.needsComment;
        hint.classList.add("hint");
        comment().focus();
      });
    }
    for (const button of all("[data-use]")) {
      const { use, text } = button.dataset;
      const box = find(`#review [name="${CSS.escape(use)}"]`);
      button.hidden = !box?.matches(TAKES_TEXT);
      button.addEventListener("click", () => {
        if (use !== "comment") box.value = "";
        append(box, box.value ? `\n${text}` : text);
        box.focus();
        button.hidden = true;
      });
    }

    if (early && comment()) append(comment(), early);
    const invalid = find("#review [aria-invalid=true]");
    // An input method starts only in a box that has the focus. A phone would show its keyboard.
    if (invalid && invalid !== comment()) invalid.focus();
    else if (invalid || early || matchMedia("(hover: hover)").matches) goToComment();
  });
})();
