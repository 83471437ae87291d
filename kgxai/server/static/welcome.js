// The view before a user is chosen.

import { api } from "./api.js";
import { h } from "./dom.js";
import { describeUser } from "./search.js";
import { count } from "./words.js";

export const linkTo = (user) => `#${new URLSearchParams({ user })}`;

export async function welcomeView(health) {
  const users = await api.users("", 6);
  const entry = (user) => h("li", h("a.card", { href: linkTo(user.id) }, describeUser(user)));
  const element = h(
    "div.welcome",
    h("h1", { tabindex: -1 }, "Why is this recommended, and what if it should not be?"),
    h(
      "p.muted",
      `Find any of the ${count(health.users, "user")} to see their recommendations and the `,
      "reasons for each. Press “Not for me” on one to see how the list would change.",
    ),
    h("h2.eyebrow", "Or start with one of these"),
    h("ul", users.map(entry)),
  );
  return { element, title: null };
}
