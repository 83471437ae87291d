// Finding a user: the ARIA combobox pattern, in which the focus stays in the input.

import { api } from "./api.js";
import { announce, byId, fill, h, named, sentence, turns } from "./dom.js";
import { count, userName } from "./words.js";

const MATCHES = 8;
const PAUSE_MS = 120;
const [input, popup, list, note] = ["search", "popup", "matches", "no-match"].map(byId);
const nextTurn = turns();

/** A user's name, their ID if it is another, and the length of their history. */
export function describeUser({ id, name, interactions }) {
  const known = h(
    "span.who",
    named(userName({ id, name })),
    name !== id && [" ", h("small", named(id))],
  );
  return [known, " ", h("small", count(interactions, "item"))];
}

export function startSearch(onChoose) {
  let users = [];
  let active = -1;
  let timer;

  function activate(place) {
    active = place;
    [...list.children].forEach((option, n) => option.setAttribute("aria-selected", n === place));
    if (place < 0) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", list.children[place].id);
    list.children[place].scrollIntoView({ block: "nearest" });
  }

  function show(found, remark) {
    users = found;
    fill(list, users.map(option));
    fill(note, remark && sentence(remark)).hidden = !remark;
    popup.hidden = !users.length && !remark;
    input.setAttribute("aria-expanded", users.length > 0);
    activate(-1);
  }

  function option(user, place) {
    const element = h("li", { id: `match-${place}`, role: "option" }, describeUser(user));
    element.addEventListener("click", () => choose(user));
    return element;
  }

  function abandon() {
    clearTimeout(timer);
    return nextTurn();
  }

  function close() {
    abandon();
    show([]);
  }

  function choose(user) {
    close();
    input.value = "";
    onChoose(user.id);
  }

  /** Resolve to the matches, or to none if the text has changed meanwhile. */
  async function search() {
    const current = abandon();
    const text = input.value.trim();
    let found = [];
    let remark;
    try {
      found = await api.users(text, MATCHES);
      if (!found.length) remark = `No user matches “${text}”.`;
    } catch (error) {
      remark = error.message;
    }
    if (!current()) return [];
    show(found, remark);
    announce(remark ?? `${count(found.length, "user")} listed.`);
    return found;
  }

  async function step(by) {
    if (!users.length && !(await search()).length) return;
    activate((Math.max(active, by > 0 ? -1 : 0) + by + users.length) % users.length);
  }

  async function accept() {
    if (active < 0 && !input.value.trim()) return search();
    // The list on show may be that of an earlier keystroke, so ask again.
    const user = users[active] ?? (await search())[0];
    if (user) choose(user);
  }

  function escape() {
    if (popup.hidden) input.value = "";
    close();
  }

  const keys = { ArrowDown: () => step(1), ArrowUp: () => step(-1), Enter: accept, Escape: escape };
  input.addEventListener("keydown", (event) => {
    if (event.isComposing || !(event.key in keys)) return;
    event.preventDefault();
    keys[event.key]();
  });
  input.addEventListener("input", () => {
    abandon();
    activate(-1);
    timer = setTimeout(search, PAUSE_MS);
  });
  input.addEventListener("click", search);
  input.addEventListener("blur", close);
  // Or the input would lose the focus, and the list close, before the click arrives.
  popup.addEventListener("mousedown", (event) => event.preventDefault());
}
