// Small SVG charts for the live views, drawn at the width that the page gives them.
const COLOURS = { blue: "#0072b2", orange: "#e69f00", green: "#009e73", red: "#d55e00", sky: "#56b4e9", grey: "#8a939b", ink: "#1f2933" };

// Children that are strings become text, never markup.
function element(name, attributes = {}, ...children) {
  const isDrawn = ["svg", "path", "text", "circle"].includes(name);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

function roundTicks([low, high], most) {
  const rough = (high - low) / most, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push(Number((n * step).toPrecision(12)));
  return ticks;
}

const highest = (values) => values.reduce((a, b) => Math.max(a, b ?? a), -Infinity);
const lowest = (values) => values.reduce((a, b) => Math.min(a, b ?? a), Infinity);

// Fills `box` with axes, and gives the means to draw on them.
function chart(box, { x, y, title, xLabel, xText = String, height = 210, legend = {} }) {
  const width = box.clientWidth, left = 38, right = width - 12, top = 8, bottom = height - 40;
  const across = (value) => left + ((value - x[0]) / (x[1] - x[0])) * (right - left);
  const up = (value) => bottom - ((value - y[0]) / (y[1] - y[0])) * (bottom - top);
  const svg = element("svg", { width, height, role: "img", "aria-label": title });
  const path = (d, style) => svg.append(element("path", { d, fill: "none", ...style }));
  const text = (words, x, y, anchor) => svg.append(element("text", { x, y, "text-anchor": anchor }, words));
  const points = (xs, ys) => xs.map((value, i) => `${across(value).toFixed(1)},${up(ys[i]).toFixed(1)}`);
  for (const tick of roundTicks(y, 5)) {
    path(`M${left},${up(tick)}H${right}`, { stroke: "#e9ecef" });
    text(String(tick), left - 6, up(tick) + 4, "end");
  }
  for (const tick of roundTicks(x, width / 80)) text(xText(tick), across(tick), bottom + 16, "middle");
  path(`M${left},${bottom}H${right}`, { stroke: COLOURS.grey });
  text(xLabel, (left + right) / 2, height - 5, "middle");
  const keys = Object.entries(legend).map(([name, colour]) => element("span", { style: `--key:${colour}` }, name));
  box.replaceChildren(element("div", { class: "chart-title" }, element("strong", {}, title), ...keys), svg);
  return {
    line: (xs, ys, stroke, style = {}) => path(`M${points(xs, ys).join("L")}`, { stroke, "stroke-width": 2, ...style }),
    band: (xs, lows, highs, fill, opacity = 0.2) =>
      path(`M${[...points(xs, lows), ...points(xs, highs).reverse()].join("L")}Z`, { fill, opacity }),
    dot: (x, y, fill, size) => svg.append(element("circle", { cx: across(x), cy: up(y), r: size / 2, fill })),
    valueAt: (event) => x[0] + ((event.clientX - svg.getBoundingClientRect().left - left) / (right - left)) * (x[1] - x[0]),
  };
}
