// Show the user whom the URL's fragment names, so that reloading, links and Back all work.

import { api } from "./api.js";
import { closeDislike } from "./dislike.js";
import { byId, fill, h, model, plain, problem, turns, waiting } from "./dom.js";
import { startSearch } from "./search.js";
import { userView } from "./user.js";
import { linkTo, welcomeView } from "./welcome.js";

const view = byId("view");
const nextTurn = turns();

function showHealth({ teacher, by, stale }) {
  fill(byId("models"), model(teacher), " explained by ", model(by));
  byId("stale").hidden = !stale;
}

async function load(user) {
  try {
    const health = await api.health();
    showHealth(health);
    return await (user === null ? welcomeView(health) : userView(user, health));
  } catch (error) {
    const title = error.status === 404 ? "No such user" : "This could not be loaded";
    const cause = problem(error, error.status !== 404 && show);
    return { title, element: h("div", h("div.heading", h("h1", { tabindex: -1 }, title)), cause) };
  }
}

async function show({ keepFocus = false } = {}) {
  const current = nextTurn();
  const typed = byId("search").value;
  closeDislike();
  fill(view, waiting("Loading…"));
  const { element, title } = await load(new URLSearchParams(location.hash.slice(1)).get("user"));
  if (!current()) return;
  fill(view, element);
  document.title = title ? `${plain(title)} · kgxai` : "kgxai";
  // Someone who is already typing the next name keeps the focus.
  if (!keepFocus && byId("search").value === typed) element.querySelector("h1").focus();
}

startSearch((user) => {
  if (location.hash === linkTo(user)) show();
  else location.hash = linkTo(user);
});
addEventListener("hashchange", () => show());
show({ keepFocus: true });
