// One user's view: their list beside their dislikes and history, and the steps that change them.

import { api } from "./api.js";
import { askDislike } from "./dislike.js";
import { announce, fill, h, named, problem, setOff, turns } from "./dom.js";
import { notice, recommendation } from "./list.js";
import { dislikesCard, historyCard } from "./sidebar.js";
import { count, ordinal, userName } from "./words.js";

/** Resolve to the view's `element` and `title`. It draws only into itself, so it may be dropped. */
export async function userView(user, health) {
  const fetchLists = () => Promise.all([api.explain(user), api.dislikes(user)]);
  const [history, first] = await Promise.all([api.history(user), fetchLists()]);
  const heading = h("h2", { id: "top", tabindex: -1 });
  const [list, stored, trouble] = [h("div"), h("div"), h("div", { tabindex: -1 })];
  const nextTurn = turns();
  let shown = [];

  /** `change` has the `stored` repair or the `undone` dislike. Return what deserves the focus. */
  function draw([rows, dislikes], change = {}) {
    const before = new Set(shown.map((row) => row.item));
    const mark = ({ item }) =>
      item === change.undone?.item ? "Restored" : change.stored && !before.has(item) && "New";
    const items = rows.map((row) => recommendation(row, health, dislike, mark(row)));
    let focus = items[rows.findIndex((row) => row.item === (change.undone ?? change.row)?.item)];
    if (change.stored) {
      focus = notice(change.stored, undo);
      items.splice(change.row.rank - 1, 0, focus);
    }
    shown = rows;
    fill(heading, rows.length ? `Top ${count(rows.length, "recommendation")}` : "Recommendations");
    fill(
      list,
      items.length && h("ol.recommendations", items),
      !rows.length && h("p.empty", "The recommender has nothing to show this user."),
    );
    fill(stored, dislikesCard(dislikes, undo));
    fill(trouble);
    return focus ?? heading;
  }

  async function refresh(change) {
    const current = nextTurn();
    list.setAttribute("aria-busy", true);
    try {
      const lists = await fetchLists();
      if (!current() || !list.isConnected) return;
      draw(lists, change).focus();
      if (change.undone) announce(undone(change.undone, shown));
    } catch (error) {
      const done = change.stored ? "The dislike is stored" : "The list may have changed";
      error.message = `${done}, but the new list could not be loaded. ${error.message}`;
      if (current()) fail(error, () => refresh(change));
    } finally {
      if (current()) list.removeAttribute("aria-busy");
    }
  }

  function fail(error, retry) {
    fill(trouble, problem(error, retry)).focus();
  }

  async function dislike(row) {
    const answer = await askDislike(row, health);
    if (answer.outdated) await refresh(answer);
  }

  async function undo(which, pressed) {
    setOff(pressed, true);
    try {
      await api.undo(user, which.item);
    } catch (error) {
      // A 404 means that someone else was quicker, which comes to the same.
      if (error.status !== 404) {
        setOff(pressed, false);
        return fail(error, () => undo(which, pressed));
      }
    }
    await refresh({ undone: which });
  }

  draw(first);
  const title = userName(history);
  const facts = [
    history.name !== history.id && ["ID ", named(history.id), " · "],
    [named(health.verb), " ", count(history.interactions, "item")],
  ];
  const caveat = health.maskable
    ? "Each reason is an estimate. “Why?” measures it on the recommender."
    : "Each reason is an estimate.";
  const element = h(
    "div",
    h("div.heading", h("h1", { tabindex: -1 }, named(title)), h("p.muted", facts)),
    trouble,
    h(
      "div.columns",
      h(
        "section.card",
        { "aria-labelledby": "top" },
        h("header", heading, h("p.footing", caveat)),
        list,
      ),
      h("aside", stored, historyCard(history, health.verb)),
    ),
  );
  return { element, title };
}

function undone({ item, name }, rows) {
  const row = rows.find((row) => row.item === item);
  return `Undone. ${name} is ${row ? `${ordinal(row.rank)} again` : "no longer disliked"}.`;
}
