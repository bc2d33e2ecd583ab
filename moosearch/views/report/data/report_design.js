// One design's numbers, details and layers. Text reaches the page only as text nodes, never as markup.

const ALL_ROWS = -1;
const MOST_COLUMNS_NAMED = 24;
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const FOUR_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

function table(header, rows) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, { textContent: cell })));
  return element("table", {}, [...(header ? [line("th", header)] : []), ...rows.map((row) => line("td", row))]);
}

function numberText(value) {
  if (value === null) return "unknown";
  return (Math.abs(value) >= 1000 ? WHOLE : FOUR_DIGITS).format(value);
}

const amountText = (number, value) => numberText(value) + (value !== null && number.unit ? ` ${number.unit}` : "");

function errorOf(data, row, number) {
  const errors = data.errors[row];
  return Object.hasOwn(errors, number.name) ? errors[number.name] : 0;
}

function showDesign(data, row) {
  const labels = Object.entries(data.labels)
    .filter(([name, texts]) => name !== "name" && texts[row])
    .map(([name, texts]) => [name, texts[row]]);
  const numbers = data.numbers.map((number) => {
    const error = errorOf(data, row, number);
    const margin = error >= 0.005 ? `\u00b1${Math.round(100 * error)}%` : "";
    return [number.name, amountText(number, number.values[row]), margin];
  });
  const remarks = data.picks.filter(([pick]) => pick === row).flatMap(([, sentences]) => sentences);
  byId("design").replaceChildren(
    element("h2", { textContent: data.labels.name[row] }),
    ...remarks.map((sentence) => element("p", { textContent: sentence })),
    table(null, labels),
    table(["", "value", numbers.some((cells) => cells[2]) ? "typical error" : ""], numbers),
    ...data.sections[row].flatMap(([title, header, rows]) => [element("h3", { textContent: title }), table(header, rows)]),
  );
  byId("layers").replaceChildren(...layerViews(data, row));
}

function layerViews(data, row) {
  if (!data.plans[row]) {
    const cause = data.layouts.length
      ? "This report has no room for this design's layers. `moosearch show DIR NAME --json` prints them."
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

