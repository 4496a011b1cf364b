// The set-up view: one camera's plain picture to draw on, its recordings, and its test alarm.
import { get, getPicture, oneAtATime } from "./api.js";
import { byId, element, listCameras, setText } from "./dom.js";
import { clearDrawing, setPicture, startDrawing } from "./drawing.js";
import { act, confirmed } from "./operator.js";
import { duration, word } from "./words.js";

const chosen = () => byId("setup-camera").selectedIndex;
let listedFiles = "";

function showRecording({ seconds_left: left, problem, files }) {
  byId("record").value = left === null ? "start" : "stop";
  setText(byId("record"), word(left === null ? "record" : "stop_recording"));
  setText(byId("recording"), left === null ? word(problem) : word("time_left", duration(left)));
  if (listedFiles === JSON.stringify(files)) return;
  listedFiles = JSON.stringify(files);
  const link = ({ name }) => element("a", { href: `footage/${encodeURIComponent(name)}` }, name);
  byId("files").replaceChildren(...files.map((file) => element("li", {}, link(file), ` ${file.megabytes} MB`)));
}

export const refreshSetup = oneAtATime(async () => {
  const index = chosen();
  const picture = await getPicture(`cameras/${index}/frame.jpg`).catch(() => null);
  if (index !== chosen()) return;
  byId("setup-view").classList.toggle("still", !picture);
  if (picture) setPicture(picture);
  showRecording(await get(`api/cameras/${index}/recording`));
});

async function send(button, action, body = {}) {
  const answer = await act(button, `api/cameras/${chosen()}/${action}`, { ...body, camera: byId("setup-camera").value });
  byId("setup-refusal").textContent = word(answer?.refused);
  refreshSetup();
}

export const buildSetup = (names) => listCameras(byId("setup-camera"), names);

export function startSetup() {
  startDrawing();
  byId("setup-camera").onchange = () => {
    byId("setup-refusal").textContent = "";
    setPicture(null);
    clearDrawing();
    refreshSetup();
  };
  byId("footage").onsubmit = (event) => {
    event.preventDefault();
    send(byId("record"), "recording", { minutes: byId("record").value === "stop" ? 0 : byId("minutes").valueAsNumber });
  };
  for (const [action, question] of [["test-alarm", "confirm_test"], ["learn-position", "confirm_position"]]) {
    byId(action).onclick = async ({ target }) => {
      if (await confirmed(word(question, byId("setup-camera").value))) send(target, action);
    };
  }
}
