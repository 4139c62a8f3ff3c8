// One table at one ref: its size, first rows, schema and snapshots.
import { get } from "./api.js";
import { badge, bytes, count, facts, failure, grid, h, link, notice, utc } from "./dom.js";

const ROWS = 50;
const SNAPSHOTS = 200;

function typeText(type) {
  if (typeof type === "string") return type;
  if (type.type === "list") return `list<${typeText(type.element)}>`;
  if (type.type === "map") return `map<${typeText(type.key)}, ${typeText(type.value)}>`;
  return `struct<${type.fields.map((field) => `${field.name}: ${typeText(field.type)}`).join(", ")}>`;
}

function cell(value) {
  if (value == null) return h("i.dim", {}, "null");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function rowGrid(rows, fields) {
  if (!rows.length) return notice("No rows.");
  // An older snapshot may have other columns than the current schema.
  const order = (name) => (fields.findIndex((field) => field.name === name) + 1 || Infinity);
  const names = Object.keys(rows[0]).sort((a, b) => order(a) - order(b));
  const isNumeric = (name) => /^(int|long|float|double|decimal)/.test(fields.find((field) => field.name === name)?.type);
  const numeric = names.flatMap((name, index) => (isNumeric(name) ? [index] : []));
  return grid("rows", names, rows.map((row) => names.map((name) => cell(row[name]))), numeric);
}

function schemaGrid(fields) {
  return grid("schema", ["Id", "Column", "Type", "Required", "Description"], fields.map((field) =>
    [field.id, field.name, h("code", {}, typeText(field.type)), field.required ? "yes" : "", field.doc ?? ""]));
}

function snapshotGrid(snapshots, table, state) {
  if (!snapshots.length) return notice("No snapshots.");
  const rows = snapshots.slice(0, SNAPSHOTS).map(({ "snapshot-id": id, "timestamp-ms": time, summary = {} }) => [
    [h("a", { href: link({ ...state, snapshot: id }) }, h("code", {}, id)), " ", id === table.current_snapshot_id && badge("current")],
    utc(time),
    badge(summary.operation ?? "unknown"),
    count(summary["added-records"] ?? 0),
    count(summary["total-records"]),
  ]);
  return grid("snapshots", ["Snapshot", "Time", "Operation", "Rows added", "Rows in data files"], rows, [3, 4]);
}

export async function tablePage(state) {
  const { ref = "main", table: name, snapshot } = state;
  const [table, snapshots] = await Promise.all([get(["tables", name], { ref }), get(["tables", name, "snapshots"], { ref })]);
  const { fields } = table.schema;
  const rows = await get(["tables", name, "rows"], { ref, as_of: snapshot, limit: ROWS }).then((list) => rowGrid(list, fields), failure);
  const figure = (label, value) => h("div.card.padded", {}, h("span.dim", {}, label), h("b", {}, value));
  return [
    h("h1", {}, name, h("small", {}, `at ${ref}`)),
    h("div.figures", {},
      figure("Rows", count(table.rows)), figure("Size", bytes(table.bytes)), figure("Data files", count(table.data_files)),
      figure("Snapshots", count(snapshots.length)), figure("Iceberg format", `v${table.format_version}`)),
    h("h2", {}, snapshot ? `First rows of snapshot ${snapshot}` : "First rows"), rows,
    h("h2", {}, "Schema"), schemaGrid(fields),
    h("h2", {}, snapshots.length > SNAPSHOTS ? `Newest ${SNAPSHOTS} snapshots` : "Snapshots"), snapshotGrid(snapshots, table, state),
    h("h2", {}, "Details"),
    h("div.card.padded", {}, facts([
      ["Location", h("code", {}, table.location)],
      ["Metadata", h("code", {}, table.metadata_location)],
      ...Object.entries(table.properties).map(([key, value]) => [key, h("code", {}, value)]),
    ])),
  ];
}
