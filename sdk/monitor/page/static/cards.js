// A card for each camera. Nothing on a card changes its size, so no button moves under the pointer.
import { get, getPicture, oneAtATime } from "./api.js";
import { byId, joined, setText } from "./dom.js";
import { describe } from "./events.js";
import { figuresLine, profileItems, trendOf } from "./figures.js";
import { act, confirmed } from "./operator.js";
import { Trend } from "./trend.js";
import { translate, word } from "./words.js";

const PICTURE_MS = 200;
const STILL_MS = 2000; // a picture that is older is marked as not live
const REFUSAL_MS = 5000;
const SNAPSHOT_MS = 10000; // in which a new event's snapshot may still be written
const SETTLE_MS = 700; // a click just after a new event has latched was meant for the one before

let cards = [];
const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.dataset.visible = isIntersecting ? "yes" : "";
});

class Card {
  askedAt = -Infinity;
  pictureAt = -Infinity;
  refusal = {};

  constructor(name, index) {
    Object.assign(this, { name, index, section: byId("card").content.firstElementChild.cloneNode(true) });
    this.trend = new Trend(this.part(".trend"));
    this.part("h2").textContent = name;
    this.part(".acknowledge").onclick = ({ target }) => this.send(target, `acknowledge/${this.camera.latched}`);
    this.part(".learn").onclick = async ({ target }) => {
      if (await confirmed(word("confirm_position", name))) this.send(target, "learn-position");
    };
    this.loadEvent = oneAtATime(async () => {
      const query = new URLSearchParams({ camera: name, kind: "alarms", before: this.camera.latched + 1, most: 1 });
      [this.event] = await get(`api/events?${query}`);
    });
    translate(this.section);
    onScreen.observe(this.section);
  }

  part(selector) {
    return this.section.querySelector(selector);
  }

  // What a refusal is about. Once this changes, the refusal no longer holds.
  get situation() {
    return `${this.camera.latched} ${this.camera.in_view} ${this.camera.reason}`;
  }

  async send(button, action) {
    const answer = await act(button, `api/cameras/${this.index}/${action}`, { camera: this.name });
    this.refusal = { reason: answer?.refused, situation: this.situation, at: performance.now() };
    if (answer && !answer.refused) this.changedAt = performance.now();
  }

  show(camera) {
    const now = performance.now();
    if (camera.latched !== this.camera?.latched) this.changedAt = now;
    this.camera = camera;
    this.section.className = camera.state;
    setText(this.part(".state"), word(camera.state));
    const notes = [camera.state !== "starting" && camera.reason, camera.observe_only && "observe_only"];
    notes.push(camera.stationary_in_view && !camera.latched && "stationary");
    setText(this.part(".reason"), joined(notes.filter(Boolean).map((note) => word(note))));
    const { reason, situation, at } = this.refusal;
    setText(this.part(".refusal"), situation === this.situation && now - at < REFUSAL_MS ? word(reason) : "");
    this.part(".learn").hidden = camera.reason !== "moved";
    this.showLatch(now);
    const { lines, format } = trendOf(camera);
    this.trend.add(lines);
    if (!this.section.dataset.visible) return;
    this.trend.draw(format);
    this.part(".profile").hidden = !camera.profile;
    this.part(".profile").replaceChildren(...profileItems(camera));
    setText(this.part(".figures"), figuresLine(camera));
    this.part(".view").classList.toggle("still", now - this.pictureAt > STILL_MS);
  }

  showLatch(now) {
    const { latched, cause, hazard, tripped } = this.camera;
    const event = this.event?.id === latched ? this.event : null;
    this.part(".latch").hidden = !latched;
    if (!latched) return;
    if (!event || (!event.snapshot && now - this.changedAt < SNAPSHOT_MS)) this.loadEvent();
    const others = [hazard !== event?.name && hazard, ...tripped.filter((one) => one !== event?.detail.figure).map((one) => word(one))];
    setText(this.part(".cause"), joined([event ? describe(event) : word(cause), ...others]));
    setText(this.part(".acknowledge"), word("acknowledge", latched));
    this.part(".acknowledge").disabled = now - this.changedAt < SETTLE_MS;
    const link = this.part(".snapshot");
    link.hidden = !event?.snapshot;
    if (event?.snapshot && link.getAttribute("href") !== `events/${latched}.jpg`) {
      link.href = link.firstElementChild.src = `events/${latched}.jpg`;
    }
  }

  showNothing() {
    this.section.className = "no_data";
    setText(this.part(".state"), word("no_data"));
    for (const selector of [".reason", ".figures", ".profile"]) this.part(selector).replaceChildren();
    this.part(".view").classList.add("still");
  }

  async loadPicture() {
    this.askedAt = performance.now();
    const picture = await getPicture(`cameras/${this.index}/live.jpg`);
    const canvas = Object.assign(this.part(".live"), { width: picture.width, height: picture.height });
    canvas.getContext("2d").drawImage(picture, 0, 0);
    picture.close();
    this.pictureAt = performance.now();
  }
}

// Each loader takes the card on the screen that has waited longest. With only two, the state always gets through.
async function loadDuePictures() {
  const due = () => cards.filter((card) => card.section.dataset.visible && performance.now() - card.askedAt > PICTURE_MS);
  for (let left = cards.length; left && due().length && !document.hidden; left--) {
    const [card] = due().sort((one, other) => one.askedAt - other.askedAt || 0);
    await card.loadPicture().catch(() => {});
  }
}
const loaders = [oneAtATime(loadDuePictures), oneAtATime(loadDuePictures)];

export function buildCards(names) {
  onScreen.disconnect();
  cards = names.map((name, index) => new Card(name, index));
  byId("cameras").replaceChildren(...cards.map((card) => card.section));
}

export function showCards(state, lost) {
  cards.forEach((card, index) => (lost ? card.showNothing() : card.show(state.cameras[index])));
  if (!lost) loaders.forEach((load) => load());
}

export const scrollToCard = (index) => cards[index].section.scrollIntoView();
