// Sends the form, and shows an answer only while it belongs to the values in the form.
const form = document.getElementById("patient-form");
const result = document.getElementById("result");
const message = document.getElementById("prompt");
const reply = document.getElementById("reply");
const invitation = message.textContent;
let serial = 0;

function withdraw(text) {
  serial += 1;
  result.classList.remove("current");
  message.textContent = text;
}

function showRange(units, option) {
  document.getElementById(units.dataset.hint).textContent = option.dataset.range;
}

form.addEventListener("input", ({ target }) => {
  withdraw(invitation);
  if (target.dataset.hint) showRange(target, target.selectedOptions[0]);
});

form.addEventListener("reset", () => {
  withdraw(invitation);
  for (const units of form.querySelectorAll("[data-hint]")) showRange(units, units.options[0]);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  withdraw("Calculating…");
  const fields = { ...Object.fromEntries(new FormData(form)), serial };
  Shiny.initializedPromise.then(() => Shiny.setInputValue("patient", fields));
});

new MutationObserver(() => {
  if (reply.firstElementChild?.dataset.serial !== String(serial)) return;
  result.classList.add("current");
  result.scrollIntoView({ block: "nearest" });
}).observe(reply, { childList: true });

$(document).on("shiny:disconnected", () => {
  withdraw("The calculator has stopped. Start it again, and reload this page.");
  form.inert = true;
});
