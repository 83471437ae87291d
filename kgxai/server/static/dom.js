// Building elements. A string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

/** `h("p.muted", {title: "t"}, "text", child)`. Attributes are optional; falsy children go. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** An override in a name would turn the rest of its sentence round, so it is spelt out. */
export const plain = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16)}`);

/** People's text, which keeps its direction to itself. */
export const named = (text) => h("bdi", plain(text));

/** The server's English, with people's text inside it. */
export const sentence = (text) => h("bdi", { dir: "ltr" }, plain(text));

/** Models have names like "past" and "ease", which would otherwise read as words. */
export const model = (name) => h("b", named(name));

export const tag = (tone, text) => h(`span.tag.${tone}`, text);

/** Unlike `disabled`, this leaves the focus where it is. */
export const setOff = (element, off) => element.setAttribute("aria-disabled", off);

export function onPress(element, action) {
  element.addEventListener("click", (event) => {
    // A double click's second half would land on whatever the first put under the pointer.
    if (event.detail < 2 && element.getAttribute("aria-disabled") !== "true") action(element);
  });
  return element;
}

/** `about` tells apart, for a screen reader, buttons with the same label. */
export function button(label, action, about) {
  const element = h("button", { type: "button" }, label);
  if (about) element.setAttribute("aria-label", `${label} ${plain(about)}`);
  return onPress(element, action);
}

export const waiting = (text) => h("p.waiting", text);

export function problem(error, retry) {
  const cause = h("p", { role: "alert" }, sentence(error.message));
  return h("div.callout.bad.problem", cause, retry && button("Try again", retry));
}

export function announce(text) {
  byId("live").textContent = plain(text);
}

/** Each call of the result starts a turn, and gives a test of whether it is still the latest. */
export function turns() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}
