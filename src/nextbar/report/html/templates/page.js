// Fills each [data-slot] with its view for the chosen series and step.
// A view is HTML that the templates escaped, a Plotly figure, or either of those by step.
"use strict";
const { shared, series = [], theme } = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const picker = document.getElementById("picker");
const touch = matchMedia("(pointer: coarse)").matches;
const drawn = new Map();
let step = Object.keys(shared.scores ?? {})[0];

function viewOf(name) {
  const view = series[picker?.selectedIndex ?? 0]?.[name] ?? shared[name];
  return typeof view === "object" && !view.data ? view[step] : view;
}

function draw(element, figure) {
  const { data, layout } = structuredClone(figure);
  const width = element.clientWidth;
  data.forEach((trace, place) => (trace.x ??= data[place - 1].x));
  if (layout.xaxis?.type === "category") {
    const room = 30 + 7.5 * data[0].x[0].length;
    const bars = new Set(data.flatMap((trace) => trace.x)).size;
    const dtick = Math.ceil(bars / Math.max(1, Math.floor((width - 60) / room)));
    // Starting half a gap in keeps the first and last dates inside the chart.
    Object.assign(layout.xaxis, { tickmode: "linear", dtick, tick0: Math.floor(dtick / 2) });
  }
  const margin = { l: 8, r: 8, t: 12, b: 8, ...layout.margin };
  // On a touch screen a drag should scroll the page.
  const dragmode = touch ? false : "zoom";
  const height = (layout.height ?? (element.closest(".lead") ? 440 : 320)) - (width < 480 || document.body.classList.contains("paper") ? 50 : 0);
  const sized = { ...layout, template: theme, width, height, margin, dragmode };
  Plotly.newPlot(element, data, sized, { displayModeBar: false });
}

function show() {
  for (const element of all("[data-slot]")) {
    const view = viewOf(element.dataset.slot);
    const isChart = element.classList.contains("chart");
    const width = isChart ? element.clientWidth : 0;
    const before = drawn.get(element);
    if (before && before.view === view && before.width === width) continue;
    drawn.set(element, { view, width });
    if (isChart) Plotly.purge(element);
    element.innerHTML = isChart ? (view ? "" : "This series has too few bars for this chart.") : (view ?? "");
    if (isChart && view) draw(element, view);
  }
  for (const button of all("[data-step]")) {
    button.setAttribute("aria-pressed", button.dataset.step === step);
    if (button.dataset.step === step) all("[data-step-name]").forEach((own) => (own.textContent = button.textContent));
  }
  for (const link of all("[data-series]")) {
    link.closest("tr").classList.toggle("chosen", Number(link.dataset.series) === picker.selectedIndex);
  }
}

function sortBy(heading) {
  const way = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const body = heading.closest("table").tBodies[0];
  const names = new Intl.Collator(undefined, { numeric: true });
  const compare = (a, b) => {
    if (a.dataset.key === undefined) return way * names.compare(a.textContent, b.textContent);
    // Blanks go last either way.
    return !a.dataset.key - !b.dataset.key || way * (a.dataset.key - b.dataset.key);
  };
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
  all("[aria-sort]").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", way > 0 ? "ascending" : "descending");
}

function onPaper(printing) {
  document.body.classList.toggle("paper", printing);
  show();
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable th");
  if (heading) sortBy(heading);
  if (target.dataset.series) picker.selectedIndex = target.dataset.series;
  step = target.dataset.step ?? step;
  show();
});
picker?.addEventListener("change", show);
addEventListener("resize", show);
addEventListener("beforeprint", () => onPaper(true));
addEventListener("afterprint", () => onPaper(false));
show();
