// The lock banner: heartbeat, goodbye on leaving, and, in a form with data-drafts, autosave.
(() => {
  "use strict";
  const AUTOSAVE_DELAY = 600;
  const STUCK_AFTER = 20000;
  const MAX_DRAFT = 1000000;
  // A page without the lock stops polling this long after it was last touched, so that a host's
  // idle sign-out works. With the lock, it polls until the lock lapses.
  const SLEEP_AFTER = 5 * 60 * 1000;
  const newPageId = () => crypto.getRandomValues(new Uint32Array(2)).join("_");

  function watch(banner) {
    const token = banner.querySelector("[name=token]");
    const claimButton = banner.querySelector("[data-claim]");
    const form = banner.closest("form[data-drafts]");
    const fields = form?.querySelector("[data-draft-fields]");
    const draftState = form?.querySelector("[data-draft-state]");

    let page = newPageId();
    let every = 15;
    let lastActivity = Date.now();
    let edits = 0; // each edit has a number, and the server says which it has saved
    let saved = 0;
    const firstBeat = Number(form?.dataset.firstBeat ?? 0); // seconds; set if it came with its claim
    let pulls = form && !firstBeat && !("posted" in form.dataset) ? 2 : 0;
    let inFlight = Promise.resolve();
    let timer;
    let autosave = null;
    let submitting = false;
    let asleep = false;

    const inputs = () => [...fields.querySelectorAll("[name]")];
    const holding = () => ["held", "idle"].includes(banner.dataset.state);
    const cutOff = () => ["offline", "signed-out", "unavailable"].includes(banner.dataset.state);

    function readDraft() {
      const names = new Set(inputs().map((input) => input.name));
      return new URLSearchParams([...new FormData(form)].filter(([n]) => names.has(n))).toString();
    }

    function writeDraft(draft) {
      const values = new URLSearchParams(draft);
      for (const input of inputs()) {
        const chosen = values.getAll(input.name);
        if (input.options) for (const o of input.options) o.selected = chosen.includes(o.value);
        else if (/^(checkbox|radio)$/.test(input.type)) input.checked = chosen.includes(input.value);
        else if (chosen.length) input.value = chosen[0];
      }
    }

    // After a reload, the old page's last words can reach the server after this page was made.
    // If the user has already typed on, those words go in before the new ones.
    function catchUp(draft, valuesWhenAsked) {
      if (!edits) return draft === readDraft() || writeDraft(draft);
      for (const [input, old] of valuesWhenAsked) {
        const late = new URLSearchParams(draft).get(input.name)?.replaceAll("\r\n", "\n") ?? old;
        if (late === old || input.selectionStart == null || !input.value.startsWith(old)) continue;
        input.setRangeText(late, 0, old.length);
      }
    }

    function message(extra) {
      const body = new URLSearchParams({
        csrfmiddlewaretoken: banner.dataset.csrf,
        user: banner.dataset.user,
        token: token.value,
        quiet: Math.max(0, Date.now() - lastActivity),
        fingerprint: banner.querySelector("[name=fingerprint]")?.value ?? "",
        page,
        ...extra,
      });
      if (edits > saved && readDraft().length <= MAX_DRAFT) {
        body.set("draft", readDraft());
        body.set("sequence", edits);
      }
      return body;
    }

    async function ask(extra) {
      const call = (options) =>
        fetch(banner.dataset.url, { signal: AbortSignal.timeout(10000), ...options });
      let response = await call({ method: "POST", body: message(extra) });
      if (response.status === 403) {
        // Signing in again changes the CSRF token.
        response = await call({});
        if (response.ok) {
          banner.dataset.csrf = (await response.json()).csrf;
          for (const input of document.querySelectorAll("[name=csrfmiddlewaretoken]")) {
            input.value = banner.dataset.csrf;
          }
          response = await call({ method: "POST", body: message(extra) });
        }
      }
      if (response.redirected || [401, 403].includes(response.status)) {
        return { state: "signed-out", message: banner.dataset.signedOut };
      }
      if (!response.ok) throw new Error(response.statusText);
      return response.json();
    }

    function show(reply) {
      banner.dataset.state = reply.state;
      const text = banner.querySelector("[role=status]");
      if (text.textContent !== reply.message) text.textContent = reply.message;
      token.value = reply.token ?? token.value;
      every = reply.every ?? every;
      saved = Math.max(saved, reply.saved ?? 0);
      claimButton.hidden = !["free", "lost"].includes(reply.state);
      if (reply.state === "lost") claimButton.textContent = claimButton.dataset.again;
      banner.querySelector("[data-sign-in]").hidden = reply.state !== "signed-out";
      for (const button of banner.closest("form")?.querySelectorAll("[data-needs-lock]") ?? []) {
        button.disabled = !holding() && !cutOff();
      }
      if (edits && !submitting && !draftState.classList.contains("hint")) {
        if (saved === edits) draftState.textContent = draftState.dataset.saved;
        else if (readDraft().length > MAX_DRAFT) draftState.textContent = banner.dataset.tooLong;
        else if (!autosave) draftState.textContent = draftState.dataset.unsaved;
      }
      if (holding() && "reload" in banner.dataset) location.reload();
      banner.dispatchEvent(new CustomEvent("reviewlock", { bubbles: true, detail: reply.state }));
    }

    function beat(extra = {}) {
      inFlight = inFlight.then(async () => {
        clearTimeout(timer);
        const values = pulls > 0 && !edits && inputs().map((input) => [input, input.value]);
        pulls -= 1;
        const offline = { state: "offline", message: banner.dataset.offline };
        const reply = await ask(values ? { ...extra, pull: 1 } : extra).catch(() => offline);
        if (reply.draft) catchUp(reply.draft, values);
        show(reply);
        asleep = !holding() && edits === saved && Date.now() - lastActivity > SLEEP_AFTER;
        if (asleep) return;
        timer = setTimeout(beat, 1000 * Math.min(every, pulls > 0 ? 2 : cutOff() ? 5 : every));
      });
      return inFlight;
    }

    for (const name of ["keydown", "pointerdown", "input", "wheel"]) {
      const noteActivity = () => {
        const wasQuiet = Date.now() - lastActivity > 1000;
        lastActivity = Date.now();
        if (wasQuiet && (asleep || banner.dataset.state === "idle")) beat();
      };
      document.addEventListener(name, noteActivity, { capture: true, passive: true });
    }
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden || edits > saved) beat();
    });
    addEventListener("online", () => beat());
    addEventListener("pagehide", () => {
      clearTimeout(timer);
      // A beacon has a size limit, and the goodbye must get through without the draft.
      if (navigator.sendBeacon(banner.dataset.url, message({ leaving: 1 }))) return;
      saved = edits;
      navigator.sendBeacon(banner.dataset.url, message({ leaving: 1 }));
    });
    addEventListener("pageshow", (event) => {
      if (!event.persisted) return;
      page = newPageId();
      setSubmitting(false);
      beat();
    });
    addEventListener("beforeunload", (event) => {
      if (edits === saved || submitting) return;
      if (cutOff()) event.preventDefault();
      else navigator.sendBeacon(banner.dataset.url, message()); // ahead of a reload's request
    });
    claimButton.addEventListener("click", (event) => {
      event.preventDefault();
      beat({ claim: 1 });
      banner.dispatchEvent(new CustomEvent("reviewclaimed", { bubbles: true }));
    });

    fields?.addEventListener("input", () => {
      edits += 1;
      draftState.classList.remove("hint");
      draftState.textContent = "";
      autosave ??= setTimeout(() => {
        autosave = null;
        beat();
      }, AUTOSAVE_DELAY);
    });

    function setSubmitting(on) {
      submitting = on;
      if (!form) return;
      form.ariaBusy = on ? "true" : null;
      draftState.classList.remove("hint");
      draftState.textContent = on ? draftState.dataset.saving : "";
    }

    // A form sent to a login page or a dead server would take its text with it. So text that the
    // server does not have yet is saved first, and the form is sent only if that works.
    let cleared = false;
    form?.addEventListener("submit", async (event) => {
      if (cleared) return;
      if (submitting) return event.preventDefault();
      setSubmitting(true);
      if (edits === saved && !cutOff() && navigator.onLine) return;
      event.preventDefault();
      await beat();
      if (cutOff() || event.submitter?.disabled) return setSubmitting(false);
      cleared = true;
      form.requestSubmit(event.submitter);
      cleared = false;
    });
    // If the browser's Stop button ends the request, the form must work again.
    let stuck;
    form?.addEventListener("submit", () => {
      clearTimeout(stuck);
      stuck = setTimeout(() => setSubmitting(false), STUCK_AFTER);
    });

    if (firstBeat) timer = setTimeout(beat, 1000 * firstBeat);
    else beat();
  }

  for (const banner of document.querySelectorAll("[data-review-lock]:not([data-watched])")) {
    banner.dataset.watched = "";
    watch(banner);
  }
})();
