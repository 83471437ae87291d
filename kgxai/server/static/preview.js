// What a repair does: its outcome, the reasons that it masks, and the change to the list on show.

import { SHOWN } from "./api.js";
import { h, model, named, sentence, tag } from "./dom.js";
import { aspectOf, chain, chip, isPath } from "./drawing.js";
import { count, figure, ordinal } from "./words.js";

const NAMED = 3;

export const isStorable = ({ outcome }) => outcome === "repaired" || outcome === "hidden";

/** `reasons` are those that the list gives for the item. */
export function repairView(repair, health, reasons) {
  if (!isStorable(repair)) return h("p.callout.doubt", sentence(repair.text));
  return [
    outcome(repair, health),
    repair.masked.length && [
      h("h3", `${count(repair.masked.length, "reason")} ${repair.stored ? "masked" : "to mask"}`),
      h(
        "ul.reasons",
        repair.masked.map((reason) => reasonOf(reason, repair.masked_nodes, health.verb)),
      ),
      leftOut(repair),
    ],
    !repair.masked.length &&
      reasons.length && [
        h("h3", "Its strongest reason, which stays"),
        h("ul.reasons", reasonOf(reasons[0], [], health.verb)),
      ],
    h("h3", `What changes in the ${SHOWN} on show`),
    changes(repair),
  ];
}

function outcome(repair, { maskable }) {
  const hidden = repair.outcome === "hidden";
  const teacher = model(repair.teacher);
  const remarks = [
    hidden && "Hiding masks no reason, so similar items stay. ",
    hidden && repair.scope === "user" && "“Only this item” may still find a reason to mask. ",
    repair.estimate && [
      "This is an estimate by ",
      model(repair.by),
      ": ",
      teacher,
      " cannot be masked.",
    ],
    !hidden && maskable && ["Measured on the recommender, ", teacher, "."],
  ];
  const tone = hidden || repair.estimate ? "doubt" : "good";
  const headline = h(
    "p",
    repair.estimate && [tag("doubt", "Estimate"), " "],
    h("b", sentence(repair.text)),
  );
  return h(`div.callout.${tone}`, headline, h("p.remark", remarks));
}

function reasonOf(reason, masked, verb) {
  const struck = masked.length > 0;
  const text = h("p.text", sentence(reason.text));
  if (!isPath(reason)) return h("li.beside", chip(aspectOf(reason), struck), text);
  // The rest of a past item's path only illustrates it.
  if ("past_item" in reason) return h("li.beside", chip(reason.nodes[1], struck), text);
  return h("li.path", text, chain(reason, verb, masked));
}

/** A recommender that reads only past items loses those that a masked fact is about. */
function leftOut({ removed, masked_nodes: masked }) {
  const plainly = (item) => masked.some(({ type, id }) => type === item.type && id === item.id);
  if (removed.every(plainly)) return null;
  const some = removed.slice(0, NAMED).map((item, n) => [n && ", ", "“", named(item.name), "”"]);
  const more = removed.length > NAMED && ` and ${figure(removed.length - NAMED)} more`;
  return h("p.footing", "That leaves out of their history: ", some, more, ".");
}

function changes(repair) {
  const places = (items) => new Map(items.map((item, n) => [item.id, n + 1]));
  const [was, is] = [places(repair.before), places(repair.after)];
  if (repair.rank_after !== null) is.set(repair.item, repair.rank_after);
  const shown = (rank) => rank <= SHOWN;
  const beyond = (item) => (item.id === repair.item ? "hidden" : "lower");

  function line(kind, label, item) {
    const [from, to] = [was, is].map((ranks) => ranks.get(item.id));
    const move = [from ? ordinal(from) : beyond(item), to ? ordinal(to) : beyond(item)];
    const arrow = h("span", { role: "img", "aria-label": "to" }, " → ");
    const name = h("span.name", named(item.name));
    return h(`li.${kind}`, h("span.kind", label), name, h("span.move", move[0], arrow, move[1]));
  }

  const after = repair.after.slice(0, SHOWN);
  const leaving = repair.before.slice(0, SHOWN).filter((item) => !shown(is.get(item.id)));
  const entering = after.filter((item) => !shown(was.get(item.id)));
  const staying = after.filter((item) => shown(was.get(item.id)));
  const rising = staying.filter((item) => is.get(item.id) < was.get(item.id));
  const falling = staying.filter((item) => is.get(item.id) > was.get(item.id));
  const still = staying.length - rising.length - falling.length;
  return [
    h(
      "ul.changes",
      leaving.map((item) => line("leaves", "Leaves", item)),
      entering.map((item) => line("enters", "Enters", item)),
      falling.map((item) => line("moves", "Down", item)),
      rising.map((item) => line("moves", "Up", item)),
    ),
    still && h("p.footing", `${count(still, "item")} ${still > 1 ? "do" : "does"} not move.`),
  ];
}
