// What is always on the screen: a tile for each camera, the tab's title, and the sound.
import { byId, element, joined, setText } from "./dom.js";
import { word } from "./words.js";

const WORST_FIRST = ["alarm", "fault", "unknown", "starting", "warnings"];
const SYMBOLS = { alarm: "!", fault: "✕", unknown: "?", starting: "…", warnings: "△", clear: "✓", no_data: "?" };
const BEEP_MS = 1000;

const audio = new AudioContext();
let troubles = [];
let silenced = new Set();
let beepedAt = -Infinity;

// A latched alarm shows as one, even while its camera cannot see.
function condition(camera) {
  if (camera.latched) return "alarm";
  const warns = Object.values(camera.levels ?? {}).some((level) => level === "warn" || level === "unknown");
  return camera.state === "clear" && warns ? "warnings" : camera.state;
}

export function buildOverview(names, onChoice) {
  const tiles = names.map((name, index) => element("button", { title: name, onclick: () => onChoice(index) }));
  byId("tiles").replaceChildren(...tiles);
}

// `lost` is the word for why nothing is known, or else empty.
export function showOverview(state, lost) {
  const cameras = state?.cameras ?? [];
  const conditions = cameras.map((camera) => (lost ? "no_data" : condition(camera)));
  cameras.forEach((camera, index) => {
    const tile = byId("tiles").children[index];
    tile.className = conditions[index];
    tile.ariaLabel = `${camera.name}: ${word(conditions[index])}`;
    setText(tile, `${SYMBOLS[conditions[index]]} ${camera.name}`);
  });
  const named = (one) => cameras.filter((_, index) => conditions[index] === one).map((camera) => camera.name);
  const present = WORST_FIRST.filter((one) => conditions.includes(one));
  const summary = lost ? word(lost) : joined(present.map((one) => `${word(one)}: ${named(one).join(", ")}`));
  byId("summary").className = lost ? "unknown" : (present[0] ?? "clear");
  setText(byId("summary"), summary || word("all_clear"));
  document.title = `${summary || word("all_clear")} | ${state?.box ?? "coal-edge"}`;
  const urgent = cameras.filter((_, index) => ["alarm", "fault", "unknown"].includes(conditions[index]));
  // A page that has never been signed in has lost nothing.
  const own = lost && state ? [lost] : urgent.map((camera) => `${camera.name}/${camera.latched}`);
  sound(own);
}

// Silence holds for the troubles that there are. A new one, or one that comes back, sounds again.
function sound(present) {
  troubles = present;
  silenced = new Set(troubles.filter((one) => silenced.has(one)));
  const blocked = audio.state !== "running"; // a browser plays nothing until its page has been clicked
  const due = troubles.some((one) => !silenced.has(one));
  setText(byId("sound"), word(blocked ? "sound_on" : "silence"));
  byId("sound").disabled = !blocked && !due;
  byId("sound").classList.toggle("warnings", blocked || due);
  if (!due || blocked || performance.now() - beepedAt < BEEP_MS) return;
  beepedAt = performance.now();
  const tone = new OscillatorNode(audio, { frequency: 880, type: "square" });
  tone.connect(new GainNode(audio, { gain: 0.2 })).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 0.3);
}

export function startOverview() {
  byId("sound").onclick = () => {
    if (byId("sound").textContent === word("silence")) silenced = new Set(troubles);
  };
  for (const gesture of ["click", "keydown"]) document.addEventListener(gesture, () => audio.resume());
}
