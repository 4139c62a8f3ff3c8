// Shows the page that the URL's fragment describes.
import { get, setToken } from "./api.js";
import { failure, h, link } from "./dom.js";
import { comparePage, historyPage } from "./history.js";
import { tablePage } from "./table.js";

const item = (text, state, current) => h("a", { href: link(state), title: text, "aria-current": current }, text);
const show = (id, ...children) => document.getElementById(id).replaceChildren(...h("div", {}, children).childNodes);

function sidebar(state, refs, entries) {
  const section = (title, items) => items.length > 0 && [h("h2", {}, title), items];
  const refsOf = (type) =>
    refs.filter((ref) => ref.type === type).map(({ name }) => item(name, { ref: name, table: state.table }, name === state.ref));
  const named = (type) => entries.filter((entry) => entry.type === type).map((entry) => entry.name);
  return [
    section("Branches", refsOf("branch")),
    section("Tags", refsOf("tag")),
    section(`Tables at ${state.ref ?? "main"}`, named("table").map((name) => item(name, { ref: state.ref, table: name }, name === state.table))),
    section("Views", named("view").map((name) => h("p.dim", {}, name))),
  ];
}

function signIn() {
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.token.value.trim());
    render();
  };
  return [
    h("h1", {}, "Sign in"),
    h("p.dim", {}, "This server needs one of the tokens in its token file. It is kept until you close this tab."),
    h("form.fields", { onsubmit }, h("input", { name: "token", type: "password", "aria-label": "Token", required: true }), h("button", {}, "Sign in")),
  ];
}

let latest = 0;

async function render() {
  const turn = ++latest;
  const state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const page = state.page === "compare" ? comparePage : state.table ? tablePage : historyPage;
  let side = [];
  let main;
  try {
    const [refs, entries] = await Promise.all([get(["refs"]), get(["tables"], { ref: state.ref }).catch(() => [])]);
    side = sidebar(state, refs, entries);
    main = await page(state, refs);
  } catch (error) {
    main = error.status === 401 ? signIn() : failure(error);
  }
  if (turn !== latest) return;
  document.title = [state.table, state.ref, "nilas"].filter(Boolean).join(" · ");
  show("tabs", item("History", {}, page === historyPage), item("Compare", { page: "compare", ref: state.ref }, page === comparePage));
  show("side", side);
  show("main", main);
}

document.getElementById("goto").onsubmit = (event) => {
  event.preventDefault();
  const table = new URLSearchParams(location.hash.slice(1)).get("table");
  location.hash = link({ ref: event.target.ref.value.trim() || null, table });
};
addEventListener("hashchange", render);
render();
