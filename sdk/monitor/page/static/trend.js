// The last minute of one or two figures, with a scale and a legend.
import { word } from "./words.js";

const SPAN_MS = 60000;
const LEFT = 72;
const TOP = 30;
const BOTTOM = 12;

export class Trend {
  points = [];

  constructor(canvas) {
    this.canvas = canvas;
  }

  // Each line is { label, colour, value }, and a value of null leaves a gap.
  add(lines) {
    const now = performance.now();
    this.lines = lines;
    this.points.push({ time: now, values: lines.map((line) => line.value ?? null) });
    while (now - this.points[0].time > SPAN_MS) this.points.shift();
  }

  draw(format) {
    const { width, height } = this.canvas;
    const pen = this.canvas.getContext("2d");
    const known = this.points.flatMap((point) => point.values).filter((value) => value !== null);
    const low = Math.min(0, ...known);
    const high = Math.max(low + 1e-3, ...known);
    const y = (value) => height - BOTTOM - ((height - TOP - BOTTOM) * (value - low)) / (high - low);
    const x = (time) => width - ((width - LEFT) * (performance.now() - time)) / SPAN_MS;
    pen.clearRect(0, 0, width, height);
    Object.assign(pen, { font: "17px system-ui", textBaseline: "middle", textAlign: "right", lineWidth: 2 });
    pen.fillStyle = "#aaa";
    pen.fillText(word("last_minute"), width - 6, 13);
    for (const value of known.length ? [low, high] : []) {
      pen.fillText(format(value), LEFT - 6, y(value));
      pen.fillRect(LEFT, y(value), width - LEFT, 0.5);
    }
    pen.textAlign = "left";
    let legendAt = LEFT;
    this.lines.forEach(({ label, colour }, line) => {
      pen.fillStyle = pen.strokeStyle = colour;
      pen.fillText(`━ ${label}`, legendAt, 13);
      legendAt += pen.measureText(`━ ${label}`).width + 16;
      pen.beginPath();
      this.points.forEach(({ time, values }, index) => {
        const before = this.points[index - 1];
        const joins = before && before.values[line] !== null && time - before.time < 2000;
        if (values[line] !== null) pen[joins ? "lineTo" : "moveTo"](x(time), y(values[line]));
      });
      pen.stroke();
    });
  }
}
