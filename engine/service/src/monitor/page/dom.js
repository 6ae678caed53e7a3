// Builds the page. Strings become text nodes, and never markup.

export const byId = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (text) => html("p", { class: "faint" }, text);

export function button(label, onclick, attributes = {}) {
  return Object.assign(html("button", attributes, label), { onclick, disabled: !onclick });
}

export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return note(whenEmpty);
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const all = [row("th", headings), ...rows.map((cells) => row("td", cells))];
  return html("div", { class: "rows" }, html("table", {}, all));
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const date = (millis) => new Date(millis).toLocaleString();

// `units` are names with their sizes, smallest first.
function scaled(number, units) {
  const [name, size] = units.findLast(([, size]) => number >= size) ?? units[0];
  return Number((number / size).toPrecision(3)) + name;
}

export const brief = (number) => scaled(number, [["", 1], ["k", 1e3], ["M", 1e6]]);
export const bytes = (number) => scaled(number, [[" B", 1], [" kB", 1e3], [" MB", 1e6], [" GB", 1e9]]);
export const micros = (number) =>
  scaled(number, [[" µs", 1], [" ms", 1e3], [" s", 1e6], [" min", 6e7], [" h", 3.6e9], [" days", 8.64e10]]);
export const millis = (number) => (number === 0 ? "0 ms" : micros(number * 1000));
