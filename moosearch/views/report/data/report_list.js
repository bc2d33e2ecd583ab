// The sortable list of the designs that pass.

function sorted(rows, column, isDescending) {
  const cells = numberNamed.get(column)?.values ?? data.labels[column];
  const order = numberNamed.has(column) ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  // A blank comes last either way.
  return [...rows].sort((a, b) =>
    (cells[a] === null) - (cells[b] === null) || (isDescending ? -1 : 1) * order(cells[a], cells[b]));
}

function buildList(onSort) {
  const heads = data.listed.map((column) => {
    const words = (numberNamed.get(column)?.title ?? column).split(/(?<=_)/);
    const button = element("button", { type: "button", onclick: () => onSort(column) }, words.flatMap((word) => [word, element("wbr")]));
    return element("th", { className: numberNamed.has(column) ? "number" : "" }, [button]);
  });
  byId("list").tHead.append(element("tr", {}, [...heads, element("th")]));
}

function drawList(rows, view) {
  for (const [index, column] of data.listed.entries()) {
    const direction = view.isDescending ? "descending" : "ascending";
    byId("list").tHead.rows[0].cells[index].setAttribute("aria-sort", column === view.sort ? direction : "none");
  }
  const lines = sorted(rows, view.sort, view.isDescending).slice(0, view.listLength).map((row) => {
    const cells = data.listed.slice(1).map((column) => {
      const number = numberNamed.get(column);
      const textContent = number ? numberText(number.values[row]) : data.labels[column][row];
      const cell = element("td", { className: number ? "number" : "", textContent });
      cell.dataset.heading = number?.title ?? column;
      return cell;
    });
    const name = element("td", {}, [rowButton("design", row, data.labels.name[row]), element("p", { textContent: kindText(row) })]);
    const line = element("tr", {}, [name, ...cells, element("td", {}, [rowButton("compare", row, "Compare")])]);
    line.classList.toggle("kept", row === view.kept);
    return line;
  });
  byId("list").tBodies[0].replaceChildren(...lines);
  byId("more").hidden = rows.length <= view.listLength;
  byId("more").textContent = `Show more (${numberText(lines.length)} of ${numberText(rows.length)})`;
}

