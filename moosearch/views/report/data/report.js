// The controls and the view that they give, which the address keeps. This is the module's last part.

const GLYPHS = ["\u25cf", "\u25a0", "\u25b2", "\u25c6", "\u25bc", "\u271a", "\u2716", "\u25c0", "\u25b6"];
const LIST_STEP = 20;
const limits = [];
const choosers = [];
const groupBoxes = [];
const view = { listLength: LIST_STEP, zoomResets: 0 };
let shown;

function buildControls() {
  for (const axis of ["x", "y"]) {
    byId(axis).append(...data.numbers.map(({ name }) => new Option(name, name, name === data.start[axis])));
    byId(axis).value = data.start[axis];
    byId(`${axis}-log`).defaultChecked = numberNamed.get(data.start[axis]).isWide;
    byId(axis).addEventListener("change", () => (byId(`${axis}-log`).checked = numberNamed.get(byId(axis).value).isWide));
  }
  for (const [index, name] of data.leading.entries()) {
    const number = numberNamed.get(name);
    const input = element("input", { type: "text", id: `limit-${index}`, name: `limit-${name}`, autocomplete: "off" });
    const fault = element("span", { className: "fault", id: `fault-${index}` });
    input.setAttribute("aria-describedby", fault.id);
    const textContent = `${number.title} ${number.maximize ? "\u2265" : "\u2264"}`;
    byId("limits").append(element("label", { htmlFor: input.id, textContent }), input, fault);
    limits.push({ number, input, fault });
  }
  for (const column of data.chosenBy) {
    const names = [...new Set(data.labels[column])].sort();
    const select = element("select", { name: `only-${column}` }, [new Option("any", ""), ...names.map((name) => new Option(name, name))]);
    byId("choosers").append(element("label", {}, [`${column} `, select]));
    choosers.push({ column, select });
  }
  for (const [group, name] of data.groups.names.entries()) {
    const box = element("input", { type: "checkbox", defaultChecked: true, value: name, name: `show-${name}` });
    const glyph = element("span", { className: "symbol", style: `color: ${colourOf(group)}`, ariaHidden: "true" });
    glyph.append(GLYPHS[group % GLYPHS.length]);
    byId("groups").append(element("label", {}, [box, glyph, name]));
    groupBoxes.push(box);
  }
  byId("group-title").textContent = data.groups.column.replace(/^./, (letter) => letter.toUpperCase());
  byId("group-filter").hidden = !data.groups.column;
}

function readLimits() {
  return limits.flatMap(({ number, input, fault }) => {
    let value = null;
    fault.textContent = "";
    try {
      value = parseLimit(input.value, number);
    } catch (error) {
      fault.textContent = `${error.message} It is not applied.`;
    }
    input.setAttribute("aria-invalid", Boolean(fault.textContent));
    return value === null ? [] : [{ number, value }];
  });
}

// The rows that pass the filters, and those of them that each part of the plot has.
function filtered() {
  const [x, y] = ["x", "y"].map((axis) => numberNamed.get(byId(axis).value));
  const set = readLimits();
  const chosen = choosers.filter(({ select }) => select.value);
  const isAnyGroup = groupBoxes.every((box) => box.checked);
  const passes = (source, groups) => (row) =>
    (isAnyGroup || groupBoxes[groups[row]]?.checked) &&
    set.every(({ number: { maximize, [source]: values }, value }) =>
      values[row] !== null && (maximize ? values[row] >= value : values[row] <= value));
  const isPlaced = (source) => (row) => x[source][row] !== null && y[source][row] !== null;
  const passing = allRows.filter(passes("values", data.groups.ofDesign))
    .filter((row) => chosen.every(({ column, select }) => data.labels[column][row] === select.value));
  const rows = passing.filter((row) => isOn("show-baselines") || !isBaseline(row));
  const placed = rows.filter(isPlaced("values"));
  const front = placed.filter((row) => row < data.frontSize);
  const stars = starsOf(placed.filter(isBaseline), x, y);
  const sample = isOn("show-dominated") && !chosen.length ? range(data.dominatedGroups.length) : [];
  return {
    x, y, rows, front,
    best: bestOf(front, x, y),
    picks: placed.filter((row) => data.picks.includes(row)),
    stars,
    twinsOf: twinFinder(stars, x, y),
    dominated: sample.filter(passes("dominated", data.dominatedGroups)).filter(isPlaced("dominated")),
  };
}

const controls = () => [...byId("controls").elements].filter((control) => control.type !== "button");
const keyOfControl = (control) => control.name || control.id;
const textOfControl = (control) => (control.type === "checkbox" ? String(Number(control.checked)) : control.value);
const controlTexts = () => controls().map((control) => [keyOfControl(control), textOfControl(control)]);
const showKept = () => showDesign(view.kept, shown.twinsOf(view.kept));

// `chosen` is the design that the reader asked for. While a filter hides it, the best that passes stands in.
function draw() {
  shown = filtered();
  const { rows, best } = shown;
  view.kept = rows.includes(view.chosen) ? view.chosen : best[best.length >> 1] ?? rows[0] ?? null;
  const onFront = rows.filter((row) => row < data.frontSize).length;
  byId("count").textContent =
    `${numberText(onFront)} of the front's ${numberText(data.frontSize)} designs pass the filters; ` +
    `${numberText(best.length)} of them ${best.length === 1 ? "is" : "are"} best in these two. Stars are baselines` +
    (data.picks.length ? ", and frames are saved picks." : ".");
  byId("empty").hidden = rows.length > 0;
  showKept();
  showComparison(view.compared, view.kept);
  drawList(rows, view);
  writeAddress();
  return drawFront(shown, view, `${controlTexts()} ${view.zoomResets}`, resetZoom);
}

function resetZoom() {
  view.zoomResets++;
  draw();
}

const viewTexts = () => [
  ...controlTexts(),
  ["design", keyOf(view.chosen)],
  ["compare", view.compared === null ? "" : keyOf(view.compared)],
  ["sort", `${view.isDescending ? "-" : "+"}${view.sort}`],
];

function writeAddress() {
  const changed = String(new URLSearchParams(viewTexts().filter(([key, text]) => text !== usualView.get(key))));
  try {
    history.replaceState(null, "", `#${changed}`);
  } catch {
    // A preview in a mail or chat program may not change its address.
  }
}

function readAddress(address) {
  const given = new URLSearchParams(address);
  byId("controls").reset();
  for (const control of controls().filter((control) => given.has(keyOfControl(control)))) {
    const text = given.get(keyOfControl(control));
    if (control.type === "checkbox") control.checked = text === "1";
    else if (!control.options || [...control.options].some(({ value }) => value === text)) control.value = text;
  }
  view.chosen = rowOf.get(given.get("design")) ?? data.start.design;
  view.compared = rowOf.get(given.get("compare")) ?? null;
  const sort = given.get("sort") ?? "";
  if (data.listed.includes(sort.slice(1))) [view.sort, view.isDescending] = [sort.slice(1), sort[0] === "-"];
  else [view.sort, view.isDescending] = [data.start.sort, numberNamed.get(data.start.sort).maximize];
}

function sortBy(column) {
  view.isDescending = column === view.sort ? !view.isDescending : Boolean(numberNamed.get(column)?.maximize);
  view.sort = column;
  drawList(shown.rows, view);
  writeAddress();
}

function clearFilters() {
  for (const control of [...limits.map(({ input }) => input), ...choosers.map(({ select }) => select)]) control.value = "";
  for (const box of groupBoxes) box.checked = true;
}

function moveTo(id) {
  byId(id).scrollIntoView();
  byId(id).focus({ preventScroll: true });
}

function openDesign(row) {
  if (!shown.rows.includes(row)) clearFilters();
  view.chosen = row;
  draw();
  moveTo(view.compared === null ? "design" : "comparison");
}

function compareDesign(row) {
  view.compared = row;
  draw();
  moveTo("comparison");
}

async function copyCommand(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  const copied = navigator.clipboard?.writeText(button.previousElementSibling.textContent) ?? Promise.reject();
  button.textContent = await copied.then(() => "Copied", () => "Selected");
}

function listen() {
  const tickGroups = (checked) => groupBoxes.forEach((box) => (box.checked = checked));
  const actions = {
    "all-groups": () => tickGroups(true),
    "no-groups": () => tickGroups(false),
    clear: clearFilters,
    more: () => (view.listLength *= 3),
    "stop-comparing": () => (view.compared = null),
  };
  for (const [id, act] of Object.entries(actions)) byId(id).addEventListener("click", () => (act(), draw()));
  byId("controls").addEventListener("input", ({ target }) => target.type === "text" && draw());
  byId("controls").addEventListener("change", ({ target }) => target.type === "text" || draw());
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("click", ({ target }) => {
    const { design, compare, copy } = target.dataset ?? {};
    if (design) openDesign(rowOf.get(design));
    if (compare) compareDesign(rowOf.get(compare));
    if (copy !== undefined) copyCommand(target);
  });
  addEventListener("hashchange", () => (readAddress(location.hash.slice(1)), draw()));
  const onDesign = (act) => ({ points: [{ customdata }] }) => customdata === undefined || act(customdata);
  byId("front").on("plotly_hover", onDesign((row) => showDesign(row, shown.twinsOf(row))));
  byId("front").on("plotly_unhover", showKept);
  byId("front").on("plotly_click", onDesign((row) => ((view.chosen = row), draw())));
  byId("front").on("plotly_doubleclick", () => setTimeout(resetZoom));
}

byId("loading").remove();
buildControls();
buildList(sortBy);
readAddress("");
const usualView = new Map(viewTexts());
readAddress(location.hash.slice(1));
await draw();
listen();
drawProgress();
document.body.dataset.ready = "true";
