// The history. Its rows change in place, and new ones wait for a click, so that none moves under the pointer.
import { get, oneAtATime } from "./api.js";
import { byId, element, listCameras, setText } from "./dom.js";
import { describe, outcome } from "./events.js";
import { act } from "./operator.js";
import { locale, word } from "./words.js";

const PAGE = 30;
const SHIFT_SECONDS = 8 * 3600;
const SUMMARY_MS = 5000;
const GROUPS = ["alarms", "objects", "limits", "unwatched", "outages", "tests", "operator", "monitor"];

let pages = []; // for each page up to the one that is shown, the event number that it lies below
let rows = new Map();
let turn = 0; // counts the user's choices, so that an answer to an earlier one is dropped
let summedAt = -Infinity;

function filters(more = {}) {
  const seconds = (id) => (byId(id).value ? new Date(byId(id).value) / 1000 : "");
  const own = { camera: byId("filter-camera").value, kind: byId("filter-kind").value };
  return new URLSearchParams({ ...own, from: seconds("filter-from"), to: seconds("filter-to"), ...more });
}

function newRow(number) {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  row.querySelector("button").onclick = async ({ target, detail: clicks }) => {
    if (clicks > 1) return; // the second click of a double click must not take the mark back
    await act(target, `api/events/${number}/${target.value}`);
    refreshHistory();
  };
  return row;
}

function fill(row, event) {
  const part = (selector) => row.querySelector(selector);
  const texts = [event.id, new Date(event.time).toLocaleString(locale()), event.camera, describe(event), outcome(event)];
  texts.forEach((text, column) => setText(row.cells[column], `${text}`));
  row.className = event.status;
  for (const [kind, suffix] of [["snapshot", "jpg"], ["clip", "mp4"]]) {
    Object.assign(part(`.${kind}`), { hidden: !event[kind], href: `events/${event.id}.${suffix}` });
  }
  if (event.snapshot && !part("img").src) part("img").src = part(".snapshot").href;
  setText(part(".clip"), word("clip"));
  Object.assign(part("button"), { hidden: event.kind !== "object", value: event.false ? "real" : "false" });
  setText(part("button"), word(event.false ? "unmark_false" : "mark_false"));
}

async function showRows() {
  const asked = turn;
  const [events, [newest]] = await Promise.all([
    get(`api/events?${filters({ before: pages.at(-1) ?? "", most: PAGE + 1 })}`),
    get(`api/events?${filters({ most: 1 })}`),
  ]);
  if (asked !== turn) return;
  const shown = events.slice(0, PAGE);
  if (!pages.length && shown.length) pages = [shown[0].id + 1];
  if (shown.map((event) => event.id).join() !== [...rows.keys()].join()) {
    rows = new Map(shown.map(({ id }) => [id, rows.get(id) ?? newRow(id)]));
    byId("events").replaceChildren(...rows.values());
  }
  for (const event of shown) fill(rows.get(event.id), event);
  byId("no-events").hidden = shown.length > 0;
  byId("older").disabled = events.length <= PAGE;
  byId("newer").disabled = pages.length < 2;
  byId("show-new").disabled = !(newest?.id >= pages[0]);
}

async function showSummary() {
  const [asked, chosen] = [turn, byId("filter-from").value || byId("filter-to").value];
  const totals = await get(`api/summary?${filters(chosen ? {} : { from: Date.now() / 1000 - SHIFT_SECONDS })}`);
  if (asked !== turn) return;
  summedAt = performance.now();
  const items = Object.entries(totals).map(([key, value]) => element("li", {}, `${word(key)} `, element("b", {}, `${value}`)));
  byId("totals").replaceChildren(element("li", {}, word(chosen ? "chosen_time" : "last_shift")), ...items);
}

export const refreshHistory = oneAtATime(async () => {
  await showRows();
  if (performance.now() - summedAt > SUMMARY_MS) await showSummary();
});

function goTo(newPages) {
  [pages, summedAt] = [newPages, -Infinity];
  turn++;
  byId("export").href = `api/events.csv?${filters()}`;
  Promise.all([showRows(), showSummary()]).catch(() => {});
}

export const openHistory = () => goTo([]);

function wordOption(key, value) {
  const option = new Option(word(key), value);
  option.dataset.word = key;
  return option;
}

export const buildHistory = (names) => listCameras(byId("filter-camera"), names, wordOption("all", ""));

export function startHistory() {
  byId("filter-kind").append(wordOption("all", ""), ...GROUPS.map((group) => wordOption(`group_${group}`, group)));
  byId("filters").onchange = byId("show-new").onclick = openHistory;
  byId("older").onclick = () => goTo([...pages, [...rows.keys()].at(-1)]);
  byId("newer").onclick = () => goTo(pages.slice(0, -1));
}
