// Reasons as pictures: a path is a chain of nodes, and a weight is a bar.

import { h, named, plain } from "./dom.js";
import { percent, relation, typeName } from "./words.js";

const OWN_COLOUR = ["user", "item", "aspect"];

export const isPath = (reason) => "nodes" in reason;

export const aspectOf = ({ aspect, name }) => ({ type: "aspect", id: aspect, name });

export function chip(node, masked = false) {
  const colour = OWN_COLOUR.includes(node.type) ? node.type : "entity";
  const label = h("small", named(typeName(node.type)), masked && " · masked");
  const name = h("span", { title: plain(node.name) }, named(node.name));
  return h(`span.node.${colour}${masked ? ".masked" : ""}`, label, name);
}

/** The nodes that are among `masked` are struck out. */
export function chain({ nodes, relations }, verb, masked = []) {
  const isMasked = (node) => masked.some(({ type, id }) => type === node.type && id === node.id);
  const spoken = (node) => node.name + (isMasked(node) ? " (masked)" : "");
  const parts = [chip(nodes[0])];
  const facts = relations.map((name, hop) => {
    const { words, backwards } = relation(name, verb);
    const [from, to] = nodes.slice(hop);
    parts.push(h(backwards ? "span.edge.backwards" : "span.edge", named(words)));
    parts.push(chip(to, isMasked(to)));
    return (backwards ? [to, from] : [from, to]).map(spoken).join(` ${words} `);
  });
  return h("div.chain", { role: "img", "aria-label": plain(facts.join("; ")) }, parts);
}

export function bar(share) {
  const filled = h("span");
  filled.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  const spoken = h("span.unseen", " of the explanation");
  return h("span.share", h("span.bar", filled), h("span.percent", percent(share), spoken));
}
