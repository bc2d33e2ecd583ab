// The controls and the plots. It runs after report_design.js, in the same module.

const GLYPHS = ["\u25cf", "\u25a0", "\u25b2", "\u25c6", "\u25bc", "\u271a", "\u2716", "\u25c0", "\u25b6"];
const MOST_OUTLINED_POINTS = 60;
const INK = "#222222";
const PLOT_CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

async function unpacked(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const [dataText, plotlyText] = await Promise.all([unpacked("packed-data"), unpacked("packed-plotly")]);
document.head.append(element("script", { textContent: plotlyText }));
const data = JSON.parse(dataText);
const numberNamed = new Map(data.numbers.map((number) => [number.name, number]));
const range = (length) => Array.from({ length }, (_, index) => index);
const limits = [];
const groupBoxes = [];
let kept = data.start.design;
let isPinned = false;

// Plotly reads a subset of HTML in every text.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const colourOf = (group) => data.style.colours[group % data.style.colours.length];
const symbolOf = (group) => data.style.symbols[group % data.style.symbols.length];

function buildControls() {
  for (const axis of ["x", "y"]) {
    byId(axis).append(...data.numbers.map((number) => new Option(number.name, number.name)));
    const chooseScale = () => (byId(`${axis}-log`).checked = numberNamed.get(byId(axis).value).isWide);
    byId(axis).value = data.start[axis];
    byId(axis).addEventListener("change", chooseScale);
    chooseScale();
  }
  for (const [index, name] of data.objectives.entries()) {
    const number = numberNamed.get(name);
    const input = element("input", { type: "number", step: "any", id: `limit-${index}` });
    const text = `${number.title} ${number.maximize ? "\u2265" : "\u2264"}`;
    byId("limits").append(element("label", { htmlFor: input.id, textContent: text }), input);
    limits.push({ number, input });
  }
  for (const [group, name] of data.groups.names.entries()) {
    const box = element("input", { type: "checkbox", checked: true, value: name });
    const glyph = element("span", { className: "symbol", style: `color: ${colourOf(group)}`, ariaHidden: "true" });
    glyph.append(GLYPHS[group % GLYPHS.length]);
    byId("groups").append(element("label", {}, [box, glyph, name]));
    groupBoxes.push(box);
  }
  byId("group-title").textContent = data.groups.column.replace(/^./, (letter) => letter.toUpperCase());
  byId("group-filter").hidden = !data.groups.column;
  for (const [id, checked] of [["all-groups", true], ["no-groups", false]]) {
    byId(id).addEventListener("click", () => {
      for (const box of groupBoxes) box.checked = checked;
      drawFront();
    });
  }
  byId("controls").addEventListener("change", drawFront);
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
  for (const button of document.querySelectorAll("button[data-design]")) {
    button.addEventListener("click", () => {
      keep(data.labels.name.indexOf(button.dataset.design), true);
      byId("explorer").scrollIntoView();
    });
  }
}

// The rows of one table (values, baselines or dominated) that pass the filters and have both numbers.
function passing(source, groups, x, y) {
  const set = limits.filter(({ input }) => !Number.isNaN(input.valueAsNumber));
  const isAnyGroup = groupBoxes.every((box) => box.checked);
  const meets = (row, { number, input }) => {
    const value = number[source][row];
    return value !== null && (number.maximize ? value >= input.valueAsNumber : value <= input.valueAsNumber);
  };
  return range(groups.length).filter((row) =>
    (isAnyGroup || groupBoxes[groups[row]]?.checked) &&
    x[source][row] !== null && y[source][row] !== null && set.every((limit) => meets(row, limit)));
}

// The rows that none beats in both numbers, from the best in x to the best in y.
function bestOf(rows, source, x, y) {
  const score = (number, row) => (number.maximize ? -1 : 1) * number[source][row];
  const best = [];
  for (const row of [...rows].sort((a, b) => score(x, a) - score(x, b) || score(y, a) - score(y, b))) {
    if (!best.length || score(y, row) < score(y, best.at(-1))) best.push(row);
  }
  return best;
}

function points(name, rows, source, x, y, rest) {
  const [across, up] = [x, y].map((number) => rows.map((row) => number[source][row]));
  return { name, type: "scatter", mode: "markers", x: across, y: up, hoverinfo: "skip", ...rest };
}

function hoverText(title, source, row, x, y) {
  const amounts = [x, y].map((number) => `${number.name}: ${amountText(number, number[source][row])}`);
  return [title, ...amounts].map(literal).join("<br>");
}

function designs(name, rows, x, y, marker, rest = {}) {
  const text = rows.map((row) => hoverText(data.labels.name[row], "values", row, x, y));
  return points(name, rows, "values", x, y, { marker, customdata: rows, text, hoverinfo: "text", ...rest });
}

function errorBars(rows, x, y, color) {
  const bars = (number) => {
    const array = rows.map((row) => errorOf(data, row, number) * Math.abs(number.values[row]));
    return { array, color, thickness: 1, width: 2, visible: array.some(Boolean) };
  };
  return { error_x: bars(x), error_y: bars(y) };
}

function baselineRows(x, y) {
  const { names, groups, meetsLimits } = data.baselines;
  const rows = passing("baselines", groups, x, y).filter((row) => meetsLimits[row]);
  return [...new Set(names)].flatMap((name) => bestOf(rows.filter((row) => names[row] === name), "baselines", x, y));
}

function axisLayout(title, isLog, ends) {
  const look = { gridcolor: "#ececec", zeroline: false, showline: true, linecolor: INK, automargin: true };
  return { title: { text: literal(title) }, type: isLog ? "log" : "linear", range: ends, ...look };
}

// Poor designs and long error bars would stretch an axis until the front is a speck.
function endsOf(values, isLog) {
  const placed = isLog ? values.filter((value) => value > 0).map(Math.log10) : values;
  if (!placed.length) return undefined;
  const [low, high] = [Math.min, Math.max].map((pick) => placed.reduce((a, b) => pick(a, b)));
  const margin = 0.05 * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

function drawFront() {
  const [x, y] = ["x", "y"].map((axis) => numberNamed.get(byId(axis).value));
  const isOn = (id) => byId(id).checked;
  const all = passing("values", data.groups.ofDesign, x, y);
  const rows = all.filter((row) => row < data.frontSize);
  const best = bestOf(rows, "values", x, y);
  const isBest = new Set(best);
  const others = isOn("only-best") ? [] : rows.filter((row) => !isBest.has(row));
  const picks = data.picks.map(([row]) => row).filter((row) => all.includes(row));
  const baselines = isOn("show-baselines") ? baselineRows(x, y) : [];
  const dominated = isOn("show-dominated") ? passing("dominated", data.dominatedGroups, x, y) : [];
  // One trace for each group, which plotly draws much faster than a style for each point.
  const byGroup = (name, own, look, hasErrors) => {
    const members = data.groups.names.map(() => []);
    for (const row of own) members[data.groups.ofDesign[row]].push(row);
    return members.map((part, group) => {
      const marker = { color: colourOf(group), symbol: symbolOf(group), ...look };
      return designs(name, part, x, y, marker, hasErrors ? errorBars(part, x, y, "#8a8a8a") : {});
    }).filter((trace) => trace.x.length);
  };
  const outline = best.length <= MOST_OUTLINED_POINTS ? { size: 9, line: { color: INK, width: 1 } } : { size: 6 };
  const traces = [
    points("dominated", dominated, "dominated", x, y, { marker: { color: data.style.grey, size: 4 } }),
    ...byGroup("front", others, { size: 5, opacity: 0.5 }, false),
    points("line", best, "values", x, y, { mode: "lines", line: { color: INK, width: 1, shape: "hv" } }),
    ...byGroup("best", best, outline, isOn("error-bars")),
    points("baselines", baselines, "baselines", x, y, {
      marker: { symbol: "star", color: "black", size: 10 },
      text: baselines.map((row) => hoverText(`baseline: ${data.baselines.names[row]}`, "baselines", row, x, y)),
      hoverinfo: "text",
    }),
    designs("picks", picks, x, y, { symbol: "square-open", color: INK, size: 15, line: { width: 2 } }),
    points("kept", [kept], "values", x, y, {
      marker: { symbol: "circle-open", color: "#d55e00", size: 18, line: { width: 2 } },
      ...errorBars([kept], x, y, "#d55e00"),
    }),
  ];
  const axis = (name, number) => {
    const shown = traces.slice(1, -1).flatMap((trace) => trace[name]);
    return axisLayout(number.title, isOn(`${name}-log`), endsOf(shown, isOn(`${name}-log`)));
  };
  byId("count").textContent =
    `${numberText(rows.length)} of the front's ${numberText(data.frontSize)} designs pass the filters; ` +
    `${numberText(best.length)} of them are best in these two. Stars are baselines` +
    (data.picks.length ? ", and frames are saved picks." : ".");
  const layout = {
    xaxis: axis("x", x),
    yaxis: axis("y", y),
    margin: { l: 60, r: 10, t: 28, b: 44 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: "#8a8a8a", font: { color: INK } },
    // A zoom lasts until a control changes.
    uirevision: [...byId("controls").elements].map((control) => `${control.value} ${control.checked}`).join(),
  };
  return Plotly.react("front", traces, layout, PLOT_CONFIG);
}

function keep(row, pinned) {
  [kept, isPinned] = [row, pinned];
  showDesign(data, row);
  drawFront();
}

function followPointer() {
  const onDesign = (act) => (event) => event.points[0].customdata === undefined || act(event.points[0].customdata);
  byId("front").on("plotly_hover", onDesign((row) => showDesign(data, row)));
  byId("front").on("plotly_unhover", () => isPinned && showDesign(data, kept));
  byId("front").on("plotly_click", onDesign((row) => keep(row, !(isPinned && row === kept))));
}

function drawProgress() {
  const series = [...data.objectives.map((name) => numberNamed.get(name)), { name: "hypervolume", title: "hypervolume" }];
  for (const [index, number] of series.entries()) {
    const lines = [["best", number.name], ["knee design", `knee_${number.name}`]]
      .filter(([, column]) => Object.hasOwn(data.progress, column))
      .map(([name, column], style) => ({
        name,
        x: data.progress.seconds,
        y: data.progress[column],
        mode: "lines+markers",
        marker: { size: 3 },
        line: { color: colourOf(style), shape: "hv", dash: style ? "dot" : "solid", width: 1.5 },
      }));
    const layout = {
      xaxis: axisLayout("time (s)", false),
      yaxis: axisLayout(number.title, false),
      margin: { l: 56, r: 16, t: 28, b: 40 },
      font: { size: 11 },
      showlegend: index === 0,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    };
    const panel = byId("progress").appendChild(element("div"));
    Plotly.newPlot(panel, lines, layout, { responsive: true, displayModeBar: false });
  }
}

byId("loading").remove();
buildControls();
showDesign(data, kept);
await drawFront();
followPointer();
drawProgress();
document.body.dataset.ready = "true";
