// Numbers, types and relations in words.

const REVERSE = "rev_";
const ENDINGS = { one: "st", two: "nd", few: "rd", other: "th" };
const ordinals = new Intl.PluralRules("en", { type: "ordinal" });

export const figure = (number) => number.toLocaleString("en");

export const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

export const ordinal = (rank) => figure(rank) + ENDINGS[ordinals.select(rank)];

export const percent = (share) => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

export const typeName = (type) => type.replaceAll("_", " ");

/** A user who has only an ID is "User 42". */
export const userName = ({ id, name }) => (name === id ? `User ${id}` : name);

/** `rev_film.film.directed_by` is "directed by", and points backwards. */
export function relation(name, verb) {
  const backwards = name.startsWith(REVERSE);
  const forward = backwards ? name.slice(REVERSE.length) : name;
  const builtIn = new Map([
    ["interact", verb],
    ["mentions", "wrote about"],
    ["described_by", "reviewed for"],
  ]);
  const last = forward.split(/[./#:]/).findLast(Boolean) ?? forward;
  const spaced = last.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ");
  return { backwards, words: builtIn.get(forward) ?? (spaced.toLowerCase().trim() || forward) };
}
