// Drawing a region, a landmark or calibration points on the live picture. It gives text to paste, and stores nothing.
import { post } from "./api.js";
import { byId, element } from "./dom.js";
import { amount, word } from "./words.js";

const SNAP = 0.015; // a region's corner this near the picture's edge is put on it
const AXES = { belt_points: ["across", "along"], face_points: ["along", "height"] };

let picture = null;
let points = []; // { x, y } as shares of the picture, and for a calibration `millimetres`
let grid = [];
let turn = 0;

const tool = () => byId("tool").value;
const rounded = (share) => Number(share.toFixed(3));
const isMeasured = () => points.length >= 4 && points.every((point) => point.millimetres.every(Number.isFinite));
const calibration = () => ({
  size: [picture.width, picture.height],
  points: points.map(({ x, y, millimetres }) => [Math.round(x * picture.width), Math.round(y * picture.height), ...millimetres]),
});

function landmark() {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)].map(rounded);
}

function paint() {
  const canvas = byId("drawing");
  if (!picture) return canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
  const { width, height } = Object.assign(canvas, { width: picture.width, height: picture.height });
  const pen = canvas.getContext("2d");
  const stroke = (corners, colour) => {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width / 500 });
    pen.beginPath();
    for (const [x, y] of corners) pen.lineTo(x * width, y * height);
    pen.closePath();
    pen.stroke();
  };
  pen.drawImage(picture, 0, 0);
  for (const [x1, y1, x2, y2] of grid) stroke([[x1, y1], [x2, y2]], "#0f0a");
  if (tool() === "region") stroke(points.map(({ x, y }) => [x, y]), "#3af");
  if (tool() === "landmark" && points.length === 2) {
    const [x1, y1, x2, y2] = landmark();
    stroke([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], "#3af");
  }
  Object.assign(pen, { fillStyle: "#fc3", font: `${width / 40}px system-ui` });
  points.forEach(({ x, y }, index) => {
    pen.fillRect(x * width - width / 250, y * height - width / 250, width / 125, width / 125);
    pen.fillText(index + 1, Math.min(x + 0.01, 0.97) * width, Math.max(y - 0.015, 0.05) * height);
  });
}

async function calibrationText() {
  const [asked, surface, { size, points: rows }] = [turn, tool().split("_")[0], calibration()];
  const answer = await post(`api/grid/${surface}`, { size, points: rows }).catch(() => ({ refused: "no_answer" }));
  if (asked !== turn) return null;
  byId("drawing-note").textContent = answer.refused ? word(answer.refused) : word("grid", amount(answer.step_mm, "mm"));
  if (answer.refused) return "";
  grid = answer.lines;
  const list = (values) => `[${values.join(", ")}]`;
  return `[camera.${surface}.calibration]\nsize = ${list(size)}\npoints = ${list(rows.map(list))}`;
}

export async function describeDrawing() {
  turn++;
  grid = [];
  byId("drawing-help").textContent = word(tool() in AXES ? "points_help" : `${tool()}_help`);
  byId("paste-help").textContent = word(tool() === "region" ? "paste_region" : "paste_config");
  byId("drawing-note").textContent = byId("paste").value = "";
  let text = "";
  if (tool() === "region" && points.length >= 3) {
    text = `--region "${points.map(({ x, y }) => `${rounded(x)},${rounded(y)}`).join(" ")}"`;
  } else if (tool() === "landmark" && points.length === 2) {
    text = `landmark = [${landmark().join(", ")}]`;
  } else if (tool() in AXES && picture && isMeasured()) {
    text = await calibrationText();
  }
  if (text !== null) byId("paste").value = text;
  paint();
}

function pointFields(point) {
  const fields = AXES[tool()].map((axis, index) => {
    const input = element("input", { type: "number", step: "any" });
    input.oninput = () => {
      point.millimetres[index] = input.valueAsNumber;
      describeDrawing();
    };
    const label = element("span", {}, word(axis));
    label.dataset.word = axis;
    return element("label", {}, label, input);
  });
  return element("li", {}, ...fields);
}

function addPoint({ offsetX, offsetY, target }) {
  if (!picture) return;
  const snapped = (share) => (tool() === "region" && Math.abs(share - 0.5) > 0.5 - SNAP ? Math.round(share) : share);
  const [x, y] = [offsetX / target.clientWidth, offsetY / target.clientHeight].map(snapped);
  if (tool() === "landmark" && points.length === 2) points = [];
  points.push({ x, y, millimetres: [NaN, NaN] });
  if (tool() in AXES) byId("points").append(pointFields(points.at(-1)));
  describeDrawing();
}

export function clearDrawing() {
  points = [];
  byId("points").replaceChildren();
  describeDrawing();
}

export function setPicture(newPicture) {
  picture?.close();
  picture = newPicture;
  paint();
}

export function startDrawing() {
  byId("drawing").onclick = addPoint;
  byId("tool").onchange = clearDrawing;
  byId("paste").onfocus = ({ target }) => target.select();
  byId("undo-point").onclick = () => {
    points.pop();
    byId("points").lastElementChild?.remove();
    describeDrawing();
  };
  describeDrawing();
}
