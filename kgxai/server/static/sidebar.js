// What is known of a user: their stored dislikes and some of their past items.

import { button, h, named } from "./dom.js";
import { count, figure, typeName } from "./words.js";

const when = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

function card(id, title, ...content) {
  return h("section.card.side", { "aria-labelledby": id }, h("h2", { id }, title), content);
}

export function historyCard({ items, interactions }, verb) {
  const more = interactions - items.length;
  return card(
    "history",
    ["What they ", named(verb)],
    h(
      "ul.history",
      items.map((item) => h("li", named(item.name))),
    ),
    !items.length && h("p.muted", "Nothing that the recommender was trained on."),
    more > 0 && h("p.footing", `and ${figure(more)} more`),
  );
}

export function dislikesCard(dislikes, onUndo) {
  const entry = (dislike) =>
    h(
      "li",
      h(
        "div",
        h("b", named(dislike.name)),
        h("p.footing", treatment(dislike)),
        h("time.footing", { datetime: dislike.time }, when.format(new Date(dislike.time))),
      ),
      button("Undo", (pressed) => onUndo(dislike, pressed), dislike.name),
    );
  return card(
    "dislikes",
    "Stored dislikes",
    dislikes.length
      ? h("ul.dislikes", dislikes.toReversed().map(entry))
      : h("p.muted", "None yet. Press “Not for me” to see what would change."),
  );
}

function treatment({ hidden, scope, masked_nodes: nodes }) {
  if (hidden) return "Hidden, with no mask.";
  const names = nodes
    .slice(0, 3)
    .map(({ type, name }, n) => [
      n && ", ",
      !["item", "aspect"].includes(type) && [named(typeName(type)), " "],
      ["“", named(name), "”"],
    ]);
  const more = nodes.length > 3 && ` and ${count(nodes.length - 3, "other")}`;
  return [`Masked for ${scope === "user" ? "every" : "this"} item: `, names, more, "."];
}
