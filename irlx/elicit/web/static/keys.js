// The pages work without this. It adds keys, and sends each form once.
let sent = false;
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
  setTimeout(() => (sent = false), 5000);
});
addEventListener("keydown", (event) => {
  if (event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
  for (const button of document.querySelectorAll("[data-keys]")) {
    if (button.dataset.keys.split(" ").includes(event.key)) {
      event.preventDefault();
      button.click();
    }
  }
});
