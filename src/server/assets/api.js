// Requests to the routes of openapi.yaml.

/** Snapshot ids and decimals have more digits than a JavaScript number, so those keep their text. */
function keepDigits(key, value, context) {
  return typeof value === "number" && context && context.source !== String(value) ? context.source : value;
}

export const setToken = (token) => sessionStorage.setItem("token", token);

/** Fails with the server's message, and its HTTP code as `status`. */
export async function get(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const response = await fetch(`api/v1/${path.map(encodeURIComponent).join("/")}?${parameters}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  const body = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw Object.assign(new Error(body.error.message), { status: response.status });
  return body;
}
