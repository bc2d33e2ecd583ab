// One design's numbers, details and layers. Text reaches the page only as text nodes, never as markup.

const ALL_ROWS = -1;
const MOST_COLUMNS_NAMED = 24;
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const FOUR_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

const isOn = (id) => byId(id).checked;

function table(header, rows) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, { textContent: cell })));
  return element("table", {}, [...(header ? [line("th", header)] : []), ...rows.map((row) => line("td", row))]);
}

function numberText(value) {
  if (value === null) return "unknown";
  return (Math.abs(value) >= 1000 ? WHOLE : FOUR_DIGITS).format(value);
}

const amountText = (number, value) => numberText(value) + (value !== null && number.unit ? ` ${number.unit}` : "");

function likelyText(row, number) {
  const [low, high] = [number.low[row], number.high[row]];
  if (number.values[row] === null) return "";
  if (low === null || high === null) return number.isEstimated ? "error not known" : "";
  return low === high ? "" : `likely ${numberText(low)} to ${numberText(high)}`;
}

function rowButton(action, row, textContent) {
  const button = element("button", { type: "button", textContent });
  button.dataset[action] = keyOf(row);
  return button;
}

function commandView(row) {
  if (row >= data.firstWithoutChoices) {
    return element("p", { className: "hint", textContent: "An earlier release stored this baseline without its layers. Resume the run to export it." });
  }
  const name = data.labels.name[row];
  const copy = element("button", { type: "button", textContent: "Copy" });
  copy.dataset.copy = "";
  return element("div", { className: "command" }, [element("code", { textContent: `moosearch export ${data.folder} ${name} --out ${name}` }), copy]);
}

const labelNames = Object.keys(data.labels).filter((name) => name !== "name");

// `twins` are the baselines that lie on the same point of the plot.
function showDesign(row, twins) {
  if (row === null) {
    byId("design").replaceChildren(element("p", { className: "hint", textContent: "No design is chosen." }));
    byId("layers").replaceChildren();
    return;
  }
  const numbers = data.numbers.map((number) => [number.label, amountText(number, number.values[row]), likelyText(row, number)]);
  const method = data.labels.simulated?.[row] === "no" ? data.notSimulated : "";
  const remarks = [kindText(row), method, ...(data.remarks[row] ?? [])].filter(Boolean);
  byId("design").replaceChildren(
    element("h2", { textContent: data.labels.name[row] }),
    ...remarks.map((sentence) => element("p", { textContent: sentence })),
    ...twins.map((twin) => element("p", {}, ["On the same point: ", rowButton("design", twin, data.kinds[twin])])),
    commandView(row),
    element("p", {}, [rowButton("compare", row, "Compare it with another design")]),
    table(null, labelNames.filter((name) => data.labels[name][row]).map((name) => [name, data.labels[name][row]])),
    table(null, numbers),
    ...data.sections[row].flatMap(([title, header, rows]) => [element("h3", { textContent: title }), table(header, rows)]),
  );
  byId("layers").replaceChildren(...layerViews(row));
}

function changeText(number, before, after) {
  if (!before || after === null || Math.abs(after / before - 1) < 5e-4) return "";
  const verdict = data.objectives.includes(number.name) ? (after > before === number.maximize ? ", better" : ", worse") : "";
  return `${after > before ? "+" : "\u2212"}${Math.abs(100 * (after / before - 1)).toFixed(1)}%${verdict}`;
}

function showComparison(first, second) {
  byId("comparison").hidden = first === null;
  if (first === null) return;
  if (second === null || second === first) {
    const textContent = `${data.labels.name[first]} is set aside. Choose another design in the plot or in any table.`;
    byId("pair").replaceChildren(element("p", { textContent }));
    return;
  }
  const both = [first, second];
  const labels = labelNames.map((name) => [name, ...both.map((row) => data.labels[name][row]), ""]);
  const numbers = data.numbers.map((number) => {
    const values = both.map((row) => number.values[row]);
    return [number.label, ...values.map((value) => amountText(number, value)), changeText(number, ...values)];
  });
  const rows = [["", ...both.map(kindText), ""], ...labels, ...numbers].filter((cells) => cells[1] || cells[2]);
  const figures = table(["", ...both.map((row) => data.labels.name[row]), "change"], rows);
  for (const [index, cells] of rows.entries()) figures.rows[index + 1].classList.toggle("same", cells[1] === cells[2]);
  const sides = both.map((row) =>
    element("div", { className: "layers" }, [element("h3", { textContent: data.labels.name[row] }), commandView(row), ...layerViews(row)]));
  byId("pair").replaceChildren(figures, element("div", {}, sides));
}

function layerViews(row) {
  if (!data.plans[row]) {
    const cause = data.layouts.length
      ? "This report does not hold this design's layers."
      : "This problem describes no layers.";
    return [element("p", { className: "hint", textContent: cause })];
  }
  const [layoutIndex, codes] = data.plans[row];
  const layout = data.layouts[layoutIndex];
  const views = layout.choices.flatMap((column, position) => {
    const choices = codes.map((code) => data.combinations[code][position]);
    const present = new Set(choices);
    const colours = new Map(new Map(data.colours).get(column));
    const keys = [...colours].filter(([choice]) => present.has(choice)).map(([choice, colour]) =>
      element("span", { className: "key" }, [element("i", { style: `background: ${colour}` }), choice]));
    const title = element("h3", {}, [column, ...keys.flatMap((key) => [key, " "])]);
    return present.size > 1 || position === 0 ? [title, layerMap(layout, choices, colours)] : [title];
  });
  const list = element("details", {}, [element("summary", { textContent: `All ${codes.length} layers` })]);
  const rows = () => codes.map((code, layer) => [layout.names[layer], ...data.combinations[code]]);
  list.addEventListener("toggle", () => list.append(table(["layer", ...layout.choices], rows())), { once: true });
  return [...views, list];
}

function layerMap(layout, choices, colours) {
  const hasBlocks = layout.rows.length > 0;
  const cells = layout.places.map(([row, column], layer) => {
    const rows = row === ALL_ROWS ? `1 / span ${layout.rows.length}` : row + 1;
    const place = hasBlocks ? `grid-row: ${rows}; grid-column: ${column + 2}` : "";
    const title = `${layout.names[layer]}: ${choices[layer]}`;
    return element("span", { className: "cell", title, style: `background: ${colours.get(choices[layer])}; ${place}` });
  });
  if (!hasBlocks) return element("div", { className: "map flat" }, cells);
  const label = (className, textContent, row, column) =>
    element("span", { className, textContent, style: `grid-row: ${row}; grid-column: ${column}` });
  const step = Math.ceil(layout.columns.length / MOST_COLUMNS_NAMED);
  return element(
    "div",
    { className: "map", style: `grid-template-columns: max-content repeat(${layout.columns.length}, minmax(0, 1fr))` },
    [
      ...layout.rows.map((name, row) => label("row", name, row + 1, 1)),
      label("row", "block", layout.rows.length + 1, 1),
      ...layout.columns.flatMap((name, column) =>
        Number(name) % step === 0 ? [label("column", name, layout.rows.length + 1, column + 2)] : []),
      ...cells,
    ],
  );
}

