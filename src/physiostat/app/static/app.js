// The page's side of a task: it sends actions and files, and shows the server's state.
(() => {
  const byId = (id) => document.getElementById(id);
  const task = byId("task");
  const address = () => `visit/${Shiny.shinyapp.config.sessionId}`;
  const DOING = {
    open: "Opening", example: "Simulating the example", upload: "Reading the file",
    fitted: "Opening the model", remove: "Removing", run: "Starting",
  };
  const WORTH_KEEPING_MS = 30_000;
  let opened = null, doing = "", isRunning = false, startedAt = 0, isUnsaved = false;

  function showProblem(message) {
    const box = byId("problem"), text = message ? `Error: ${message}` : "";
    if (box.textContent === text) return;
    box.textContent = text;
    box.hidden = !message;
    const namesColumn = text.includes("--column") && Boolean(task.querySelector(".column"));
    box.classList.toggle("names-column", namesColumn);
    if (namesColumn) task.querySelector("details:has(.column)")?.setAttribute("open", "");
    if (message) box.scrollIntoView({ block: "nearest" });
  }

  function showProgress(label, done, total) {
    const bar = task.querySelector("progress");
    byId("progress").hidden = !label;
    byId("progress").querySelector("button").hidden = !isRunning;
    byId("doing").textContent = label;
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
    task.classList.toggle("busy", Boolean(label));
    byId("steps").inert = byId("results").inert = Boolean(label);
  }

  function formValues() {
    const values = {}, form = task.querySelector("form");
    for (const [name, value] of form ? new FormData(form) : []) (values[name] ??= []).push(value);
    return values;
  }

  function send(action) {
    Shiny.setInputValue("action", { ...action, form: formValues() }, { priority: "event" });
    if (action.do === "stop") return;
    doing = DOING[action.do];
    startedAt = Date.now();
    isUnsaved = false;
    showProblem("");
    showProgress(`${doing}…`);
  }

  function navigate() {
    const key = location.hash.slice(1);
    const isTask = [...byId("home").querySelectorAll("a")].some((a) => a.dataset.task === key);
    if (isTask && key !== opened) {
      const question = isRunning ? "Stop the analysis that is running?" : "Leave these results? They have not been downloaded.";
      if ((isRunning || isUnsaved) && !confirm(question)) {
        location.hash = opened;
        return;
      }
      task.classList.add("opening");
      send({ do: "open", task: (opened = key) });
    }
    byId("home").hidden = isTask;
    task.hidden = !isTask;
    scrollTo(0, 0);
  }

  async function upload(slot, files) {
    if (!files.length) return;
    const most = Number(task.dataset.maxUploadMb);
    const size = files.reduce((sum, file) => sum + file.size, 0);
    try {
      if (size > most * 1e6) {
        throw new Error(`An upload can be at most ${most} MB, and this is ${(size / 1e6).toFixed(1)} MB.`);
      }
      if (files.length > task.dataset.maxFiles) {
        throw new Error(`An upload can be at most ${task.dataset.maxFiles} files, and this is ${files.length}.`);
      }
      showProblem("");
      showProgress("Uploading…");
      await fetch(`${address()}/upload`, { method: "DELETE" });
      for (const [number, file] of files.entries()) {
        showProgress(`Uploading ${file.name}…`, number, files.length > 1 && files.length);
        const target = `${address()}/upload?name=${encodeURIComponent(file.name)}`;
        const reply = await fetch(target, { method: "PUT", body: file });
        if (!reply.ok) throw new Error(await reply.text());
      }
      send({ do: "upload", slot: slot.dataset.slot });
    } catch (error) {
      showProgress("");
      showProblem(error.message);
    }
  }

  function showSample(select) {
    const row = select.closest(".column");
    row.querySelector(".sample").textContent = select.selectedOptions[0].dataset.sample;
    if (select.value) row.classList.remove("absent");
  }

  // What the page said of the unit was about the column that was found.
  function changeColumn(select) {
    showSample(select);
    const automatic = select.closest(".column").querySelector("[name^='unit:'] option");
    if (!automatic) return;
    automatic.dataset.found ??= automatic.textContent;
    automatic.textContent = select.value ? "From its name or values" : automatic.dataset.found;
  }

  function fitReport({ target: frame }) {
    if (frame.id !== "report" || !frame.contentDocument) return;
    const page = frame.contentDocument.documentElement;
    new ResizeObserver(() => (frame.style.height = `${page.offsetHeight + 2}px`)).observe(page);
  }

  task.addEventListener("click", ({ target }) => {
    if (target.dataset.do) send({ do: target.dataset.do, slot: target.closest(".slot")?.dataset.slot });
    if (target.hasAttribute("download")) isUnsaved = false;
    if (target.id === "copy") {
      getSelection().selectAllChildren(byId("command"));
      navigator.clipboard?.writeText(byId("command").textContent).then(() => (target.textContent = "Copied"));
    }
  });
  task.addEventListener("change", ({ target }) => {
    if (target.type === "file") {
      upload(target.closest(".slot"), [...target.files]);
      target.value = "";
    }
    if (target.name?.startsWith("header:")) changeColumn(target);
  });
  byId("steps").addEventListener("input", () => byId("outdated")?.removeAttribute("hidden"));
  task.addEventListener("submit", (event) => {
    event.preventDefault();
    send({ do: "run" });
  });
  task.addEventListener("load", fitReport, true);
  // A file dropped beside its slot would replace the page, and so end the visit.
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    const slot = event.target.closest(".slot");
    if (slot) upload(slot, [...event.dataTransfer.files]);
  });
  addEventListener("beforeunload", (event) => (isRunning || isUnsaved) && event.preventDefault());

  new MutationObserver(() => {
    const form = task.querySelector("form");
    if (form?.dataset.task !== opened) return;
    task.classList.remove("opening");
    // The control that had the keyboard's focus has just been replaced.
    setTimeout(() => form.focus({ preventScroll: true }));
    for (const select of task.querySelectorAll("[name^='header:']")) changeColumn(select);
  }).observe(byId("steps"), { childList: true });

  new MutationObserver(() => {
    const view = byId("view");
    isUnsaved = Boolean(byId("outcome")) && Date.now() - startedAt > WORTH_KEEPING_MS;
    byId("outcome")?.scrollIntoView();
    byId("outcome")?.focus({ preventScroll: true });
    if (view) startView(view, `${address()}/view`);
  }).observe(byId("results"), { childList: true });

  Shiny.addCustomMessageHandler("state", ({ busy, running, problem, label, done, total }) => {
    isRunning = running;
    const count = total > 1 ? `: ${done.toLocaleString()} of ${total.toLocaleString()}` : "…";
    showProgress(busy ? (label ? label + count : `${doing}…`) : "", done, total > 1 && total);
    showProblem(busy ? "" : problem);
  });
  $(document).one("shiny:sessioninitialized", () => {
    addEventListener("hashchange", navigate);
    setTimeout(navigate);
  });
  Shiny.addCustomMessageHandler("refused", ({ reason }) => (byId("why-gone").textContent = reason));
  $(document).on("shiny:disconnected", () => {
    isRunning = isUnsaved = false;
    byId("gone").hidden = false;
    byId("home").hidden = task.hidden = true;
  });
})();
