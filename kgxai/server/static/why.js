// The answer to "Why?": an item's reasons at once, then their quotations and measured effects.

import { api } from "./api.js";
import { announce, fill, h, model, named, problem, sentence, tag, waiting } from "./dom.js";
import { bar, chain, isPath } from "./drawing.js";
import { count } from "./words.js";

// As many as the server measures.
const LEADING = 3;

const keyOf = ({ aspect, nodes, relations }) => JSON.stringify([aspect, nodes, relations]);

export function whyPanel(row, health) {
  if (!row.reasons.length) return h("div.why", h("p.muted", sentence(row.text)));
  const views = row.reasons.map((reason) => reasonView(reason, health.verb));
  const items = views.map((view) => view.element);
  const rest = items.slice(LEADING);
  const [footing, trouble] = [h("div.footing"), h("div")];
  const panel = h(
    "div.why",
    { tabindex: -1 },
    h("ul.reasons", items.slice(0, LEADING)),
    rest.length &&
      h("details", h("summary", count(rest.length, "weaker reason")), h("ul.reasons", rest)),
    row.generated && h("p.footing", "A model wrote the sentence above. It is no one's review."),
    row.fallback && h("p.footing", sentence(`No sentence was generated: ${row.fallback}.`)),
    footing,
    trouble,
  );

  async function complete() {
    fill(trouble);
    fill(footing, health.maskable && waiting("Measuring each reason on the recommender…"));
    const done = [quote(row, views), health.maskable && measure(row, views)];
    const [quoted, measured] = await Promise.allSettled(done);
    fill(footing, legend(health, measured.value));
    if (measured.value) announce(measured.value);
    const error = measured.reason ?? quoted.reason;
    if (error)
      fill(
        trouble,
        problem(error, () => (panel.focus(), complete())),
      );
  }
  complete();
  return panel;
}

function legend({ teacher, by, maskable }, measured) {
  return [
    ["Shares are estimates by the explainer, ", model(by), ". "],
    measured && ["Effects come from masking one reason at a time in ", model(teacher), "."],
    !maskable && ["Nothing can be masked in ", model(teacher), ", so they cannot be checked."],
  ];
}

function reasonView(reason, verb) {
  const [effect, quotation] = [h("p.effect", tag("doubt", "Estimate")), h("div.quotation")];
  const text = h("p.text", sentence(reason.text));
  const parts = isPath(reason)
    ? [h("div.head", text, bar(reason.weight)), chain(reason, verb)]
    : [h("div.head", h("b", named(reason.name)), bar(reason.weight)), text];
  const element = h(isPath(reason) ? "li.path" : "li.topic", parts, quotation, effect);
  return { reason, element, effect, quotation };
}

/** Reasons keep their order, so that nothing moves under the reader when the effects arrive. */
async function measure(row, views) {
  const [{ reasons }] = await api.verify(row.user, row.item);
  const effects = new Map(reasons.map((reason) => [keyOf(reason), reason.effect]));
  const said = [];
  for (const view of views) {
    const effect = effects.get(keyOf(view.reason));
    if (!effect) continue;
    const outcome = h("span", sentence(effect.text), " ", h("span.muted", scoreChange(effect)));
    fill(view.effect, tag(effect.score_change < 0 ? "good" : "neutral", "Measured"), outcome);
    said.push(effect.text);
  }
  return said.join(" ");
}

function scoreChange({ score_change: change }) {
  if (!change) return "Its score does not change.";
  if (Math.abs(change) < 0.001) return "Its score changes by less than 0.001.";
  const size = Math.abs(change).toLocaleString("en", { maximumSignificantDigits: 2 });
  return `Its score ${change < 0 ? "drops" : "rises"} by ${size}.`;
}

/** Each aspect is quoted once, at the best reason that has it. */
async function quote(row, views) {
  const places = new Map();
  for (const { reason, quotation } of views) {
    const aspect = reason.aspect ?? reason.nodes.findLast((node) => node.type === "aspect")?.id;
    if (aspect !== undefined && !places.has(aspect)) places.set(aspect, quotation);
  }
  if (!places.size) return;
  const quotes = await api.quotes(row.item, [...places.keys()]);
  for (const [aspect, { text, sentiment }] of Object.entries(quotes)) {
    const source = sentiment > 0 ? "Praise" : sentiment < 0 ? "A complaint" : "A remark";
    const caption = h("figcaption", `${source} from a review of this item`);
    fill(places.get(aspect), h("figure", h("blockquote", "“", named(text), "”"), caption));
  }
}
