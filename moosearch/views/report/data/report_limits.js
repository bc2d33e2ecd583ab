// A limit as it is typed, read by the rules of the command line (inputs/units.py and numerals.py).

function parseNumeral(text) {
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) throw new Error("Are those decimals or thousands? Use a point, or no comma.");
  const spellings = [
    [/^[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i, text.replaceAll(",", "")],
    [/^[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[-+]?\d+)?$/i, text.replaceAll(".", "").replace(",", ".")],
  ];
  const value = Number(spellings.find(([pattern]) => pattern.test(text))?.[1]);
  if (!Number.isFinite(value)) throw new Error("This is not a number.");
  return value;
}

// The limit in the number's own unit, or null if nothing is typed. It throws what is wrong with any other text.
function parseLimit(text, number) {
  if (!text.trim()) return null;
  const found = /^(\$?)\s*([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*(.*)$/i.exec(text.trim());
  if (!found) throw new Error("This is not a number.");
  const amount = parseNumeral(found[2]);
  const typed = found[3].replace(/\s*(\/|per )\s*/i, "/").replace(/^\/(?!s$)/, `${found[1]}/`) || found[1];
  if (typed === "Gb") throw new Error("Gb means gigabits. Write GB or GiB.");
  // Case is free, except that a capital M never means milli.
  const isMeant = ([unit]) => unit.toLowerCase() === typed.toLowerCase() && !(typed[0] === "M" && /^m[JW]/.test(unit));
  const factor = typed ? number.units.find(isMeant)?.[1] : 1;
  if (factor === undefined) throw new Error(number.unit ? `Use a unit such as ${number.unit}.` : "This number has no unit.");
  if (number.unit === "%" && !typed && amount > 0 && amount <= 1) throw new Error("This is in percent, from 0 to 100.");
  if (number.unit && amount < 0) throw new Error("This cannot be negative.");
  return Number((amount * factor).toPrecision(15));
}

