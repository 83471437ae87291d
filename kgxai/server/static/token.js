// The server's token: asked for when a call is refused, and kept for as long as the tab is open.

import { byId } from "./dom.js";

const KEY = "kgxai-token";
const [dialog, input, complaint] = ["token", "token-text", "token-problem"].map(byId);
let asking = null;

export const storedToken = () => sessionStorage.getItem(KEY);

/** Resolve to whether there is a token to try in place of `refused`. Calls share one question. */
export async function askForToken(refused) {
  if (storedToken() !== refused) return true;
  asking ??= new Promise((resolve) => {
    complaint.textContent = refused ? "The server did not accept that token." : "";
    dialog.returnValue = "";
    dialog.showModal();
    dialog.onclose = () => {
      const given = dialog.returnValue === "given";
      if (given) sessionStorage.setItem(KEY, input.value.trim());
      input.value = "";
      asking = null;
      resolve(given);
    };
  });
  return asking;
}

// `fetch` refuses any other header, with the same error as for a server that is down.
input.addEventListener("input", () => {
  const fit = /^[ -~]+$/.test(input.value.trim());
  input.setCustomValidity(fit ? "" : "A token has only ASCII letters, digits and punctuation.");
});
