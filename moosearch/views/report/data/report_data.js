// The data that travels in the page. The report's scripts are one module, and this is its first part.

const byId = (id) => document.getElementById(id);
const range = (length) => Array.from({ length }, (_, index) => index);

function element(tag, properties = {}, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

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
// The rows are the front, then the other designs that the page names, then the baselines.
const allRows = range(data.labels.name.length);
const isBaseline = (row) => row >= data.firstBaseline;
const keyOf = (row) => (isBaseline(row) ? `${data.kinds[row]}: ` : "") + data.labels.name[row];
const rowOf = new Map(allRows.map((row) => [keyOf(row), row]));
const kindText = (row) => (isBaseline(row) ? `baseline: ${data.kinds[row]}` : data.kinds[row] ?? "");

