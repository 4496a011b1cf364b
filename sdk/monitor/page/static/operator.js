// Who is at the page, and doing things in their name.
import { SignedOut, post } from "./api.js";
import { byId, setText } from "./dom.js";
import { word } from "./words.js";

function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "ok")));
}

export function confirmed(question) {
  byId("question").textContent = question;
  return ask(byId("confirm"));
}

async function askName() {
  byId("name").value = localStorage.operator ?? "";
  if (await ask(byId("name-dialog"))) localStorage.operator = byId("name").value.trim();
  return localStorage.operator;
}

export function showOperator(state) {
  setText(byId("operator"), localStorage.operator || word("your_name"));
  byId("sign-out").hidden = !state?.has_token;
}

// Gives the monitor's answer, or null if there was none. The button takes no second click meanwhile.
export async function act(button, path, body = {}) {
  if (button.dataset.busy) return null;
  button.dataset.busy = "yes";
  try {
    const operator = localStorage.operator || (await askName());
    return operator ? await post(path, { ...body, operator }) : null;
  } catch {
    byId("no-answer").showModal();
    return null;
  } finally {
    delete button.dataset.busy;
  }
}

export function startOperator() {
  byId("operator").onclick = askName;
  for (const button of document.querySelectorAll(".cancel")) button.onclick = () => button.closest("dialog").close();
  byId("sign-out").onclick = (event) => {
    post("api/sign-out").then(() => localStorage.removeItem("operator"), () => byId("no-answer").showModal());
    event.target.blur();
  };
  byId("sign-in").onsubmit = async (event) => {
    event.preventDefault();
    const problem = byId("sign-in-problem");
    try {
      await post("api/sign-in", { token: byId("token").value });
      localStorage.operator = byId("sign-in-name").value.trim();
      byId("token").value = problem.dataset.word = "";
    } catch (error) {
      problem.dataset.word = error instanceof SignedOut ? "wrong_token" : "no_answer";
    }
    problem.textContent = word(problem.dataset.word);
  };
}
