// The server's JSON API. A failure is an Error with its cause and, if it answered, its `status`.

import { askForToken, storedToken } from "./token.js";

export const SHOWN = 10;
// The command line's default, so that a dislike is the same wherever it is made.
export const REPAIRED = 20;

const DOWN = "The server does not answer. Check that kgxai serve is still running.";

async function call(method, path, query, body) {
  const token = storedToken();
  const headers = {
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const url = query ? `api/${path}?${new URLSearchParams(query)}` : `api/${path}`;
  const options = { method, headers, body: JSON.stringify(body), cache: "no-store" };
  const response = await fetch(url, options).catch(() => {
    throw new Error(DOWN);
  });
  const { status } = response;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (status === 401 && (await askForToken(token))) return call(method, path, query, body);
  const cause = answer?.error ?? `the server's answer could not be read (status ${status})`;
  throw Object.assign(new Error(cause[0].toUpperCase() + cause.slice(1)), { status });
}

const dislike = (user, item, scope) => ({ user, item, scope, top: REPAIRED, hide: true });

export const api = {
  health: () => call("GET", "health"),
  users: (q, limit) => call("GET", "users", { q, limit }),
  history: (user) => call("GET", "history", { user, limit: 6 }),
  explain: (user) => call("GET", "explain", { user, top: SHOWN }),
  verify: (user, item) => call("GET", "explain", { user, item, verify: true }),
  quotes: (item, aspects) =>
    call("GET", "quotes", [["item", item], ...aspects.map((aspect) => ["aspect", aspect])]),
  preview: (...what) => call("POST", "scrutinize", null, dislike(...what)),
  store: (...what) => call("POST", "feedback", null, dislike(...what)),
  dislikes: (user) => call("GET", "feedback", { user }),
  undo: (user, item) => call("DELETE", "feedback", { user, item }),
};
