// Asks for the state four times a second, and hands it to the views.
import { SignedOut, get, oneAtATime } from "./api.js";
import { buildCards, scrollToCard, showCards } from "./cards.js";
import { byId, setText } from "./dom.js";
import { describeDrawing } from "./drawing.js";
import { buildHistory, openHistory, refreshHistory, startHistory } from "./history.js";
import { showOperator, startOperator } from "./operator.js";
import { buildOverview, showOverview, startOverview } from "./overview.js";
import { buildSetup, refreshSetup, startSetup } from "./setup.js";
import { switchLanguage, translate } from "./words.js";

const STALE_MS = 1500;
const SLOW_TICKS = 4;
const VIEWS = { cameras: () => {}, history: refreshHistory, setup: refreshSetup };

let state = null;
let heardAt = -Infinity;
let signedOut = false;
let ticks = 0;

const view = () => Object.keys(VIEWS).find((name) => location.hash === `#/${name}`) ?? "cameras";
const namesOf = (one) => one?.cameras.map((camera) => camera.name);

function goToCamera(index) {
  location.hash = "#/cameras";
  show();
  scrollToCard(index);
}

const poll = oneAtATime(async () => {
  const askedAt = performance.now();
  try {
    const before = JSON.stringify(namesOf(state));
    state = await get("api/state", STALE_MS);
    [heardAt, signedOut] = [askedAt, false];
    if (JSON.stringify(namesOf(state)) !== before) {
      for (const build of [buildCards, buildHistory, buildSetup]) build(namesOf(state));
      buildOverview(namesOf(state), goToCamera);
    }
  } catch (error) {
    signedOut = error instanceof SignedOut;
  }
  show();
});

function show() {
  // An old "clear" on a screen is the worst thing that this page could show.
  const lost = signedOut ? "signed_out" : performance.now() - heardAt > STALE_MS ? "stale" : "";
  for (const name of Object.keys(VIEWS)) {
    byId(name).hidden = signedOut || name !== view();
    document.querySelector(`nav [href="#/${name}"]`).ariaCurrent = name === view() ? "page" : null;
  }
  byId("sign-in").hidden = !signedOut;
  byId("log-failing").hidden = !state?.log_failing;
  setText(byId("box"), state?.box ?? "coal-edge");
  showOperator(signedOut ? null : state);
  showOverview(state, lost);
  showCards(state, lost);
}

function tick() {
  if (performance.now() - heardAt > STALE_MS) show();
  poll();
  if (++ticks % SLOW_TICKS === 0 && state && !signedOut && !document.hidden) VIEWS[view()]();
}

function openView() {
  show();
  if (view() === "history") openHistory();
}

// A bookmark from when the token went in the address must not leave it there.
if (location.search) window.history.replaceState(null, "", location.pathname + location.hash);
for (const start of [startOperator, startOverview, startHistory, startSetup]) start();
byId("language").onclick = () => {
  switchLanguage();
  describeDrawing();
  openView();
};
window.onhashchange = openView;
translate();
new Worker("static/clock.js").onmessage = tick;
poll().then(openView);
