// Signing in and changing a password both replace the session. A second click would be sent with
// the old one, and show an error for something that has worked.
for (const form of document.querySelectorAll("form[data-send-once]")) {
  let sentAt = -Infinity;
  form.addEventListener("submit", (event) => {
    if (event.timeStamp - sentAt < 10000) event.preventDefault();
    else sentAt = event.timeStamp;
  });
  addEventListener("pageshow", () => { sentAt = -Infinity; });
}
