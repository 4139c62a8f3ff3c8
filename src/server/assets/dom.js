// Building blocks of the page. Text from the warehouse only ever becomes text nodes and attribute values.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** h("a.badge.tag", {href}, "text", children...) */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** The page's whole state is in the fragment, so every view has a link. */
export function link(state) {
  return `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value != null))}`;
}

export const count = (number) => (number == null ? "unknown" : Number(number).toLocaleString("en"));
export const shortId = (id) => id.slice(0, 8);
export const utc = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
export const badge = (text, kind = text) => h("span", { class: `badge ${kind}` }, text);
export const notice = (text) => h("div.card.padded.dim", {}, text);
export const failure = (error) => h("div.card.padded.error", { role: "alert" }, error.message);

export function bytes(size) {
  if (size == null) return "unknown";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const units = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? [];
  const text = unit ? new Intl.RelativeTimeFormat("en", { style: "short" }).format(-Math.floor(seconds / length), unit) : "just now";
  return h("time.dim", { title: utc(time) }, text);
}

export function facts(pairs) {
  return h("dl", {}, pairs.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** `numeric` holds the indexes of the columns that align right. */
export function grid(id, headings, rows, numeric = []) {
  const row = (tag, cells) =>
    h("tr", {}, cells.map((cell, index) => h(numeric.includes(index) ? `${tag}.number` : tag, {}, cell)));
  return h("div.card", { id }, h("table", {},
    h("thead", {}, row("th", headings)),
    h("tbody", {}, rows.map((cells) => row("td", cells)))));
}
