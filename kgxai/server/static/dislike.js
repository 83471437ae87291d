// The "Not for me" dialog: preview a repair at either scope, and store it.

import { api } from "./api.js";
import { byId, fill, h, named, onPress, plain, problem, setOff, turns, waiting } from "./dom.js";
import { isStorable, repairView } from "./preview.js";

const [dialog, title, scopes, preview, trouble, status, cancel, confirm] = [
  ...["dislike", "dislike-title", "scope", "preview"],
  ...["dislike-problem", "dislike-status", "cancel", "confirm"],
].map(byId);
const nextTurn = turns();

// The open dialog's `row`, `health` and `previewed` repair, and what `askDislike` will answer.
let open = null;

const essence = (repair) => JSON.stringify([repair.outcome, repair.masked_nodes, repair.after]);

/**
 * Resolve, once the dialog has closed, to `stored`, the repair if one was stored, and `outdated`:
 * whether the list behind the dialog may no longer be the server's.
 */
export async function askDislike(row, health) {
  const asked = (open = { row, health, stored: null, outdated: false });
  fill(title, named(row.name));
  scopes.querySelector("[value=item]").checked = true;
  scopes.hidden = !health.maskable && !health.estimate;
  scopes.disabled = confirm.hidden = false;
  cancel.textContent = "Cancel";
  showPreview();
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  await asked.storing;
  return asked;
}

export const closeDislike = () => dialog.close();

function say(text, spoken = "") {
  fill(status, text, h("span.unseen", " ", plain(spoken)));
}

async function showPreview() {
  const [asked, current] = [open, nextTurn()];
  const scope = scopes.querySelector(":checked").value;
  setOff(confirm, true);
  fill(trouble);
  fill(preview, waiting("Looking for the fewest reasons to mask…"));
  say("");
  try {
    const repair = await api.preview(asked.row.user, asked.row.item, scope);
    if (!current()) return;
    asked.previewed = repair;
    asked.outdated ||= !isStorable(repair) || repair.rank_before !== asked.row.rank;
    fill(preview, repairView(repair, asked.health, asked.row.reasons));
    say(
      isStorable(repair) ? "You can undo this later." : "There is nothing to store.",
      repair.text,
    );
    setOff(confirm, !isStorable(repair));
  } catch (error) {
    if (!current()) return;
    fill(preview);
    fill(
      trouble,
      problem(error, () => (cancel.focus(), showPreview())),
    );
  }
}

async function store(asked) {
  const current = nextTurn();
  const { user, item, scope } = asked.previewed;
  asked.outdated = scopes.disabled = true; // even a call that fails may have been stored
  setOff(confirm, true);
  cancel.textContent = "Close";
  fill(trouble);
  say("Storing…");
  try {
    const repair = await api.store(user, item, scope);
    if (isStorable(repair)) asked.stored = repair;
    if (!current()) return;
    if (essence(repair) === essence(asked.previewed)) return dialog.close();
    const changed = "The list changed after the preview. This is what was stored.";
    fill(trouble, asked.stored && h("p.callout.accent", changed));
    fill(preview, repairView(repair, asked.health, asked.row.reasons));
    say(asked.stored ? "Stored, but not as previewed." : "Nothing new was stored.", repair.text);
    cancel.focus();
    confirm.hidden = true;
  } catch (error) {
    if (!current()) return;
    fill(trouble, problem(error));
    say("");
    scopes.disabled = false;
    setOff(confirm, false);
  }
  trouble.scrollIntoView({ block: "nearest" });
}

scopes.addEventListener("change", showPreview);
onPress(cancel, closeDislike);
onPress(confirm, () => (open.storing = store(open)));
dialog.addEventListener("close", () => dialog.open || nextTurn());
