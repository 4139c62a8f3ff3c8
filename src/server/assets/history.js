// The history page, and the comparison of two refs.
import { get } from "./api.js";
import { ago, badge, count, facts, failure, h, link, notice, shortId, utc } from "./dom.js";
import { drawGraph } from "./graph.js";

const PAGE = 100;

function rowsText({ from, to }) {
  if (from?.rows == null || to?.rows == null) return `${count((to ?? from).rows)} rows`;
  const gain = to.rows - from.rows;
  return [
    `${count(from.rows)} → ${count(to.rows)} rows `,
    gain !== 0 && h(gain > 0 ? "span.added" : "span.dropped", {}, `${gain > 0 ? "+" : "−"}${count(Math.abs(gain))}`),
  ];
}

function columnLine({ change, from, to }) {
  return h("div", {}, h("span", { class: change }, `${change} column `), h("code", {}, [from, to].filter(Boolean).join(" → ")));
}

/** `from` and `to` are where each table's link leads. */
function changeList(changes, from, to) {
  return h("div", { id: "changes" }, changes.map((change) => {
    const isTable = change.type === "table";
    const ref = change.to ? to : from;
    return h("div.change", {},
      h("div", {}, isTable ? h("a", { href: link({ ref, table: change.name }) }, change.name) : h("span", {}, change.name), badge(change.change)),
      change.change === "renamed" && h("div.dim", {}, `was ${change.from.name}`),
      h("div.dim", {}, isTable ? rowsText(change) : change.type),
      change.from && change.to && (change.columns ?? []).map(columnLine));
  }));
}

function commitDetail(commit, state) {
  const parents = commit.parents.map((id) => [h("a", { href: link({ ...state, commit: id }) }, h("code", {}, shortId(id))), " "]);
  return h("div.card.padded.detail", {},
    h("h3", {}, commit.message),
    facts([
      ["Commit", h("a", { href: link({ ref: commit.commit }), title: "Browse this version" }, h("code", {}, commit.commit.slice(0, 12)))],
      parents.length && ["Parents", parents],
      ["Author", commit.author],
      ["Time", utc(commit.timestamp)],
      ...Object.entries(commit.meta ?? {}),
    ]),
    commit.changes.length > 0 && [h("h2", {}, "Changes"), changeList(commit.changes, commit.parents[0], commit.commit)]);
}

export async function historyPage(state, refs) {
  const limit = Number(state.limit ?? PAGE);
  const commits = await get(["log"], { ref: state.ref, all: state.ref ? null : true, limit });
  const selected = await get(["commits", state.commit ?? commits[0].commit]);
  const trunk = state.ref ? commits[0].commit : refs.find((ref) => ref.name === "main").commit;
  const pictures = drawGraph(commits, trunk);
  const rows = commits.map(({ commit, message, author, timestamp }, index) =>
    h("a.commit", { href: link({ ...state, commit }), "aria-current": commit === selected.commit },
      pictures[index],
      refs.filter((ref) => ref.commit === commit).map((ref) => badge(ref.name, ref.type)),
      h("span.message", {}, message),
      h("span.dim", {}, author),
      h("code.dim", {}, shortId(commit)),
      ago(timestamp)));
  const more = commits.length === limit && h("a.more", { href: link({ ...state, limit: limit * 2 }) }, "Older commits");
  return [
    h("h1", {}, "History", h("small", {}, state.ref ? `of ${state.ref}` : "of every branch")),
    h("div.split", {}, h("div.card", { id: "commits" }, rows, more), commitDetail(selected, state)),
  ];
}

export async function comparePage(state, refs) {
  const from = state.from ?? "main";
  const to = state.to ?? state.ref ?? refs.find((ref) => ref.name !== from)?.name ?? from;
  const field = (label, name, value) => h("label", {}, `${label} `, h("input", { name, value, list: "refs", required: true }));
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link({ ...state, ...Object.fromEntries(new FormData(event.target)) });
  };
  const result = await get(["diff"], { from, to }).then(
    ({ changes }) => (changes.length ? h("div.card.padded", {}, changeList(changes, from, to)) : notice("No differences.")),
    failure);
  return [
    h("h1", {}, "Compare"),
    h("form.fields", { onsubmit },
      field("From", "from", from), field("to", "to", to), h("button", {}, "Compare"),
      h("datalist", { id: "refs" }, refs.map((ref) => h("option", { value: ref.name })))),
    result,
  ];
}
