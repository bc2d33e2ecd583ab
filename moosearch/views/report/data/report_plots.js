// The plots of the front and of the search's progress.

const MOST_OUTLINED_POINTS = 60;
const INK = "#222222";

// Plotly reads a subset of HTML in every text.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const colourOf = (group) => data.style.colours[group % data.style.colours.length];
const symbolOf = (group) => data.style.symbols[group % data.style.symbols.length];

// The rows that none beats in both numbers, from the best in x to the best in y.
function bestOf(rows, x, y) {
  const score = (number, row) => (number.maximize ? -1 : 1) * number.values[row];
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

function designs(name, rows, { x, y, twinsOf }, marker, rest = {}) {
  const text = rows.map((row) => {
    const amounts = [x, y].map((number) => `${number.name}: ${amountText(number, number.values[row])}`);
    return [data.labels.name[row], ...[row, ...twinsOf(row)].filter(isBaseline).map(kindText), ...amounts].map(literal).join("<br>");
  });
  return points(name, rows, "values", x, y, { marker, customdata: rows, text, hoverinfo: "text", ...rest });
}

function errorBars(rows, x, y, color) {
  const bars = (number) => {
    const hasRange = (row) => number.low[row] !== number.high[row];
    const array = rows.map((row) => (hasRange(row) ? number.high[row] - number.values[row] : 0));
    const arrayminus = rows.map((row) => (hasRange(row) ? number.values[row] - number.low[row] : 0));
    return { array, arrayminus, color, thickness: 1, width: 2, visible: rows.some(hasRange) };
  };
  return { error_x: bars(x), error_y: bars(y) };
}

function starsOf(rows, x, y) {
  const names = [...new Set(rows.map((row) => data.kinds[row]))];
  return names.flatMap((name) => bestOf(rows.filter((row) => data.kinds[row] === name), x, y));
}

// A function that gives the other stars on a design's point, which it would hide.
function twinFinder(stars, x, y) {
  const place = (row) => [x, y].map(({ values }) => values[row]?.toPrecision(5)).join();
  const starsAt = new Map();
  for (const star of stars) starsAt.set(place(star), [...(starsAt.get(place(star)) ?? []), star]);
  return (row) => (starsAt.get(place(row)) ?? []).filter((star) => star !== row);
}

function axisLayout(title, isLog, ends) {
  const look = { gridcolor: "#ececec", zeroline: false, showline: true, linecolor: INK, automargin: true };
  // Without a format, a logarithmic axis labels 20, 200 and 2,000 alike as 2.
  const scale = isLog ? { type: "log", tickformat: ",.6~r", nticks: 7 } : { type: "linear", exponentformat: "none" };
  return { title: { text: literal(title) }, range: ends, ...scale, ...look };
}

// Poor designs and long error bars would stretch an axis until the front is a speck.
function endsOf(values, isLog) {
  const placed = isLog ? values.filter((value) => value > 0).map(Math.log10) : values;
  if (!placed.length) return undefined;
  const [low, high] = [Math.min, Math.max].map((pick) => placed.reduce((a, b) => pick(a, b)));
  const margin = 0.05 * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

// `zoomKey` changes when a zoom should end. Plotly's own reset would go back to the first axes ever drawn.
function drawFront(shown, view, zoomKey, resetZoom) {
  const { x, y, front, best, picks, stars, dominated } = shown;
  const isBest = new Set(best);
  const others = isOn("only-best") ? [] : front.filter((row) => !isBest.has(row));
  // One trace for each group, which plotly draws much faster than a style for each point.
  const byGroup = (name, own, look, hasErrors) => {
    const members = data.groups.names.map(() => []);
    for (const row of own) members[data.groups.ofDesign[row]].push(row);
    return members.map((part, group) => {
      const marker = { color: colourOf(group), symbol: symbolOf(group), ...look };
      return designs(name, part, shown, marker, hasErrors ? errorBars(part, x, y, "#8a8a8a") : {});
    }).filter((trace) => trace.x.length);
  };
  const outline = best.length <= MOST_OUTLINED_POINTS ? { size: 9, line: { color: INK, width: 1 } } : { size: 6 };
  const traces = [
    points("dominated", dominated, "dominated", x, y, { marker: { color: data.style.grey, size: 4 } }),
    ...byGroup("front", others, { size: 5, opacity: 0.5 }, false),
    points("line", best, "values", x, y, { mode: "lines", line: { color: INK, width: 1, shape: "hv" } }),
    ...byGroup("best", best, outline, isOn("error-bars")),
    designs("baselines", stars, shown, { symbol: "star", color: "black", size: 10 }),
    designs("picks", picks, shown, { symbol: "square-open", color: INK, size: 15, line: { width: 2 } }),
    ...[["kept", view.kept, "#d55e00"], ["compared", view.compared, "#0060a0"]].map(([name, row, color]) => {
      const rows = row === null ? [] : [row];
      const marker = { symbol: "circle-open", color, size: 18, line: { width: 2 } };
      return points(name, rows, "values", x, y, { marker, ...errorBars(rows, x, y, color) });
    }),
  ];
  const axis = (name, number) => {
    const isLog = isOn(`${name}-log`);
    const values = traces.slice(1, -1).flatMap((trace) => trace[name]).filter((value) => value !== null);
    return axisLayout(number.title, isLog, endsOf(values.length ? values : number.values, isLog));
  };
  const layout = {
    xaxis: axis("x", x),
    yaxis: axis("y", y),
    margin: { l: 60, r: 10, t: 28, b: 44 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: "#8a8a8a", font: { color: INK } },
    uirevision: zoomKey,
  };
  const reset = { name: "reset", title: "Reset axes", icon: Plotly.Icons.home, click: resetZoom };
  const modeBarButtons = [["zoom2d", "pan2d", reset, "toImage"]];
  return Plotly.react("front", traces, layout, { responsive: true, displaylogo: false, doubleClick: false, modeBarButtons });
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

