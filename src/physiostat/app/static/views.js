// The live views. `views.py` gives each its numbers.
const fixed = (value, digits = 1) => (value == null ? "–" : value.toFixed(digits));
const button = (label, onclick, kind = "quiet") => Object.assign(element("button", { type: "button", class: `btn ${kind}` }, label), { onclick });
const slider = (label, min, max, step) => element("input", { type: "range", "aria-label": label, min, max, step });

function clock(seconds) {
  const whole = Math.round(Math.abs(seconds));
  return `${seconds < 0 ? "−" : ""}${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

function showFigures(box, values) {
  const pair = ([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value));
  box.replaceChildren(...Object.entries(values).map(pair));
}

function showCaution(box, message) {
  box.hidden = !message;
  box.textContent = message;
}

// Each view builds its controls in `box`, and returns the function that draws it.
const VIEWS = {
  windows(box, data, ask) {
    const count = data.status.length;
    const strip = element("div", { class: "chart clickable" }), figures = element("dl", { class: "figures" });
    const why = element("p", { class: "caution" }), drawings = element("div", { class: "drawing" });
    const place = slider("Window", 0, count - 1, 1);
    const top = 1.1 * Math.max(5, highest(data.ppv_high_pct));
    let axes, first = 0;

    function draw() {
      const chosen = place.valueAsNumber, page = 2 * Math.max(5, Math.round(strip.clientWidth / 24));
      if (chosen < first || chosen >= first + page || first + page > count) first = Math.max(0, Math.min(chosen - page / 2, count - page));
      const last = Math.min(first + page, count) - 1, isCohort = data.recording[0] !== "";
      axes = chart(strip, {
        x: [first - 0.5, last + 0.5], y: [0, top], title: "PPV (%)",
        xLabel: isCohort ? "Window" : "Window's start (min:s)",
        xText: (i) => (!(i in data.start_s) ? "" : isCohort ? String(i + 1) : clock(data.start_s[i])),
        legend: { "PPV, 95% interval": COLOURS.blue, "No PPV": "#f7dfcc", Chosen: "#f5d999" },
      });
      const shade = (i, colour, opacity) => axes.band([i - 0.5, i + 0.5], [0, 0], [top, top], colour, opacity);
      shade(chosen, COLOURS.orange, 0.4);
      for (let i = first; i <= last; i++) {
        if (data.status[i] !== "ok") shade(i, COLOURS.red, 0.2);
        else {
          axes.line([i, i], [data.ppv_low_pct[i], data.ppv_high_pct[i]], COLOURS.blue, { opacity: 0.5 });
          axes.dot(i, data.ppv_pct[i], COLOURS.blue, i === chosen ? 10 : 5);
        }
      }
      const at = (name, digits) => fixed(data[name][chosen], digits), isOk = data.status[chosen] === "ok";
      showFigures(figures, {
        [`Window ${chosen + 1} of ${count}`]: `${data.recording[chosen]} ${clock(data.start_s[chosen])} to ${clock(data.end_s[chosen])}`,
        "PPV (%)": isOk ? `${at("ppv_pct")} [${at("ppv_low_pct")}, ${at("ppv_high_pct")}]` : "–",
        "Classic PPV (%)": at("ppv_classic_pct"),
        "Breaths a minute": at("rr_per_min", 0),
      });
      showCaution(why, isOk ? "" : `This window has no PPV: ${data.status[chosen]}.`);
    }

    function choose(index) {
      place.value = index;
      draw();
      drawings.classList.add("stale");
      ask({ index: place.value }, (reply, isLatest) => {
        drawings.innerHTML = reply.drawings.join(""); // Matplotlib's own SVG.
        drawings.classList.toggle("stale", !isLatest);
      });
    }

    strip.onclick = (event) => choose(Math.round(axes.valueAt(event)));
    place.oninput = () => choose(place.value);
    const step = (by) => () => choose(place.valueAsNumber + by);
    box.append(
      element("p", { class: "hint" }, "Click a window, or move the slider, to see its beats and its fit."),
      strip, element("div", { class: "player" }, button("Earlier", step(-1)), place, button("Later", step(1))),
      figures, why, drawings,
    );
    choose(Math.max(0, data.status.indexOf("ok")));
    return draw;
  },

  replay(box, data, ask) {
    const LEVELS = { rest: COLOURS.sky, low: COLOURS.green, medium: COLOURS.orange, high: COLOURS.red };
    const select = (label, choices) =>
      element("select", { class: "form-select", "aria-label": label }, ...choices.map(([value, text]) => element("option", { value }, text)));
    const session = select("Session", [...data.sessions.entries()]);
    const speed = select("Speed", [[30, "30 × speed"], [10, "10 × speed"], [1, "Real time"]]);
    const place = slider("Time in the session", 0, 1, "any"), plot = element("div", { class: "chart" });
    const figures = element("dl", { class: "figures" }), bars = element("div", { class: "bars" });
    const play = button("Play", () => (timer ? pause() : start()), "btn-primary");
    let timer = null;

    function draw() {
      const end = Math.max(data.minutes.at(-1), 0.1), now = place.valueAsNumber * end;
      const i = Math.max(0, data.minutes.findLastIndex((minute) => minute <= now));
      const past = (name) => data[name].slice(0, i + 1);
      const axes = chart(plot, {
        x: [0, end], y: [0, 1.05 * Math.max(data.cuts[2], highest(data.vo2_high))], height: 250,
        title: "Predicted VO2 (mL/kg/min), 95% interval", xLabel: "Time in the session (min)",
        legend: { "Low begins": LEVELS.low, "Medium begins": LEVELS.medium, "High begins": LEVELS.high },
      });
      data.cuts.forEach((cut, n) => axes.line([0, end], [cut, cut], Object.values(LEVELS)[n + 1], { "stroke-dasharray": "5 4", "stroke-width": 1.2 }));
      axes.band(past("minutes"), past("vo2_low"), past("vo2_high"), COLOURS.blue);
      axes.line(past("minutes"), past("vo2_ml_kg_min"), COLOURS.blue, { "stroke-width": 1.2 });
      axes.dot(data.minutes[i], data.vo2_ml_kg_min[i], COLOURS.ink, 9);
      showFigures(figures, {
        Time: clock(60 * data.minutes[i]),
        "VO2 (mL/kg/min)": `${fixed(data.vo2_ml_kg_min[i])} [${fixed(data.vo2_low[i])}, ${fixed(data.vo2_high[i])}]`,
        "Likeliest intensity": data.intensity[i],
        [`Stop rule, P(high) ≥ ${data.stop_at}`]: data.stop[i] ? "met" : "not met",
      });
      figures.lastChild.classList.toggle("alarm", data.stop[i]);
      bars.replaceChildren(...Object.entries(LEVELS).flatMap(([level, colour]) => {
        const percent = 100 * data[`p_${level}`][i];
        const bar = element("div", {}, element("div", { style: `width:${percent}%;background:${colour}` }));
        return [element("span", {}, level), bar, element("output", { "aria-live": "off" }, `${fixed(percent, 0)}%`)];
      }));
    }

    function pause() {
      clearInterval(timer);
      timer = null;
      play.textContent = "Play";
    }

    function start() {
      if (place.valueAsNumber >= 1) place.value = 0;
      play.textContent = "Pause";
      timer = setInterval(() => {
        place.value = place.valueAsNumber + (0.1 * speed.value) / (60 * Math.max(data.minutes.at(-1), 0.1));
        if (place.valueAsNumber >= 1 || !box.clientWidth) pause();
        if (box.clientWidth) draw();
      }, 100);
    }

    place.value = 1;
    place.oninput = draw;
    session.onchange = () => ask({ index: session.value }, (reply) => { data = reply; draw(); });
    box.append(
      element("div", { class: "player" }, session, speed), plot, element("div", { class: "player" }, play, place),
      figures, element("h3", {}, "Probability of each intensity"), bars,
    );
    return draw;
  },

  response(box, data, ask) {
    const SETTINGS = { ci_l_min_m2: ["Flow", "L/min/m²", 0.01], hb_g_dl: ["Haemoglobin", "g/dL", 0.1], temp_c: ["Temperature", "°C", 0.1] };
    const plots = [0, 1].map(() => element("div", { class: "chart" }));
    const figures = element("dl", { class: "figures" }), caution = element("p", { class: "caution" });
    const moved = {};
    // A setting that has not been moved keeps its exact value, which a slider would round.
    const settings = () => Object.fromEntries(Object.keys(SETTINGS).map((name) => [name, moved[name] ?? data.course[name].at(-1)]));
    const controls = Object.entries(SETTINGS).map(([name, [label, unit, step]]) => {
      const values = data.course[name], span = [...data.ranges[name], values.at(-1)];
      const input = slider(label, Math.ceil(10 * lowest(span)) / 10, Math.floor(10 * highest(span)) / 10, step);
      const shown = element("output"), show = (value) => (shown.textContent = `${fixed(value, step < 0.1 ? 2 : 1)} ${unit}`);
      input.value = values.at(-1);
      show(values.at(-1));
      input.oninput = () => {
        show((moved[name] = input.valueAsNumber));
        ask(settings(), (reply) => { data = reply; draw(); });
      };
      const before = element("span", { class: "hint" }, `From ${fixed(values[0], step < 0.1 ? 2 : 1)} before the change`);
      return element("div", { class: "dial" }, element("span", {}, label, shown), input, before);
    });

    function draw() {
      const { time_min: time, svo2_pct: svo2, vo2i, tvo2i, do2i, gap_pct: gap } = data.course;
      const common = { x: [0, time.at(-1)], xLabel: "Minutes after the change" };
      const saturation = chart(plots[0], { ...common, y: [Math.min(50, lowest(svo2)), 100], title: "SvO2 (%)" });
      saturation.line(time, svo2, COLOURS.blue);
      const oxygen = chart(plots[1], {
        ...common, y: [0, 50 * Math.ceil(highest([...vo2i, ...tvo2i]) / 45)], title: "Oxygen (mL/min/m²)",
        legend: { Consumption: COLOURS.blue, Demand: COLOURS.orange },
      });
      oxygen.line(time, tvo2i, COLOURS.orange, { "stroke-dasharray": "6 4" });
      oxygen.line(time, vo2i, COLOURS.blue);
      showFigures(figures, {
        "DO2i (mL/min/m²)": fixed(do2i.at(-1), 0),
        [`SvO2 after ${time.at(-1)} min`]: `${fixed(svo2.at(-1))}%`,
        "Largest oxygenation gap": `${fixed(gap.reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)))}%`,
      });
      showCaution(caution, data.unusual_extraction ? "Extraction leaves the range of the model's data, so this is an extrapolation." : "");
    }

    function report() {
      const form = document.querySelector("#task form");
      for (const [name, value] of Object.entries(settings())) form.elements[name].value = value;
      form.requestSubmit();
    }

    box.append(
      element("p", { class: "hint" }, "The model's expected course after one change, without noise. The sliders span the range of its data."),
      element("div", { class: "fields" }, ...controls), element("div", { class: "pair" }, ...plots),
      figures, caution, button("Make the report for these settings", report),
    );
    return draw;
  },
};

function startView(box, address) {
  const problem = element("p", { class: "problem", role: "alert", hidden: "" });
  let next = null, isWaiting = false;

  // One request at a time; of those made meanwhile, only the last is sent.
  async function ask(request, use) {
    next = { request, use };
    if (isWaiting) return;
    isWaiting = true;
    while (next) {
      const { request, use } = next;
      next = null;
      const reply = await fetch(`${address}?${new URLSearchParams(request)}`);
      const content = await (reply.ok ? reply.json() : reply.text());
      if (!box.isConnected) return;
      box.classList.toggle("refused", !reply.ok);
      showCaution(problem, reply.ok ? "" : `Error: ${content}`);
      if (reply.ok) use(content, !next);
    }
    isWaiting = false;
  }

  box.append(problem);
  ask({}, (data) => {
    const draw = VIEWS[box.dataset.view](box, data, ask);
    let width = 0;
    new ResizeObserver(() => {
      if (box.clientWidth && box.clientWidth !== width) requestAnimationFrame(draw);
      width = box.clientWidth;
    }).observe(box);
  });
}
