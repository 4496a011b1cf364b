// The numbers on a camera's card.
import { element, joined } from "./dom.js";
import { amount, word } from "./words.js";

const LENGTH = "length";
const PROFILE = {
  drift: LENGTH,
  width: "share",
  load: "share",
  load_offset: "share",
  lump_size: LENGTH,
  lump_count: "count",
  gangue_share: "share",
  recent_gangue_share: "share",
};

// A figure that has limits is always listed, so that one that cannot be measured does not pass for one in range.
export function profileItems({ profile, levels }) {
  return Object.entries(PROFILE)
    .filter(([key]) => profile && (profile[key] != null || key in levels))
    .map(([key, unit]) => {
      const missing = levels[key] === "unknown" ? word("unknown") : "–";
      const text = profile[key] == null ? missing : amount(profile[key], unit === LENGTH ? profile.unit : unit);
      return element("li", { className: `level-${levels[key] ?? "none"}` }, `${word(key)} ${text}`);
    });
}

export function figuresLine(camera) {
  const { advice } = camera;
  const height = (value) => (advice.unit === "mm" ? word("mm", value.toFixed(0)) : `${value.toFixed(0)} ‰`);
  const figures = [
    ["score", camera.score, (value) => value.toFixed(2)],
    ["threshold", camera.threshold, (value) => value.toFixed(2)],
    ["stop_in", camera.stop_in_s, (value) => word("s", value.toFixed(1))],
    ...["roof", "floor", "thickness"].map((key) => [key, advice?.[key], height]),
    ["drum", advice?.drum_mm, height],
    ["latency", camera.latency_ms, (value) => word("ms", value.toFixed(0))],
  ];
  return joined(figures.map(([key, value, format]) => value != null && `${word(key)} ${format(value)}`));
}

// The lines of the camera's graph, and how to write their values.
export function trendOf(camera) {
  const line = (key, colour, value) => ({ label: word(key), colour, value });
  if (camera.kind === "face") {
    const lines = [line("roof", "#ff0", camera.advice?.roof), line("floor", "#0ff", camera.advice?.floor)];
    return { lines, format: (value) => value.toFixed(0) };
  }
  if (camera.inspected) {
    const lines = [line("score", "#fff", camera.score), line("threshold", "#f66", camera.threshold)];
    return { lines, format: (value) => value.toFixed(2) };
  }
  const lines = camera.profile ? [line("drift", "#0f0", camera.profile.drift)] : [];
  return { lines, format: (value) => amount(value, camera.profile?.unit) };
}
