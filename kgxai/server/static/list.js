// A user's recommendations, and the notice that stands where a disliked one was.

import { button, h, named, sentence, tag } from "./dom.js";
import { whyPanel } from "./why.js";

export function recommendation(row, health, onDislike, mark) {
  const id = `why-${row.rank}`;
  const panel = h("div", { id, hidden: "" });
  const why = button("Why?", toggle, row.name);
  why.classList.add("disclosure");
  why.setAttribute("aria-controls", id);
  why.setAttribute("aria-expanded", false);

  function toggle() {
    if (!panel.firstChild) panel.append(whyPanel(row, health));
    panel.hidden = !panel.hidden;
    why.setAttribute("aria-expanded", !panel.hidden);
  }

  const about = h(
    "div.about",
    h("div.title", h("h3", named(row.name)), mark && tag("accent", mark)),
    row.generated
      ? h("p.muted", tag("doubt", "Generated"), " ", sentence(row.text))
      : h("p.muted.repeated", sentence(row.text)),
  );
  const actions = h(
    "div.actions",
    why,
    button("Not for me", () => onDislike(row), row.name),
  );
  const line = h("div.line", h("span.rank", String(row.rank)), about, actions);
  return h("li.recommendation", { tabindex: -1 }, line, panel);
}

export function notice(repair, onUndo) {
  const what = repair.outcome === "hidden" ? " is hidden. " : " has left the list. ";
  const effect = repair.outcome === "repaired" && [
    repair.estimate && [tag("doubt", "Estimate"), " "],
    sentence(repair.text),
  ];
  const undo = button("Undo", (pressed) => onUndo(repair, pressed), repair.name);
  return h("li.notice", { tabindex: -1 }, h("p", h("b", named(repair.name)), what, effect), undo);
}
