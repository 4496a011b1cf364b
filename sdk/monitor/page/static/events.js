// An event in words.
import { joined } from "./dom.js";
import { amount, duration, isChinese, word } from "./words.js";

// The log keeps these reasons as English sentences.
const MARK_REFUSALS = { "it is not found": "mark_not_found", "its pictures": "mark_no_pictures", "it would hide": "mark_would_hide" };

export function doer({ detail }) {
  const source = detail.source?.split(" ")[0];
  return detail.operator ?? (["page", "modbus"].includes(source) ? word(`by_${source}`) : (detail.source ?? ""));
}

function reasonOf({ kind, detail: { reason } }) {
  if (!reason || !isChinese()) return word(reason);
  if (kind === "model_refused") return word("see_output");
  return word(Object.entries(MARK_REFUSALS).find(([start]) => reason.startsWith(start))?.[1] ?? reason);
}

export function describe(event) {
  const { kind, detail } = event;
  const { figure, value, limit, unit } = detail;
  return joined([
    word(event.false ? "was_false" : kind),
    event.name,
    kind === "object" && detail.moving === false && word("not_moving"),
    detail.length_mm && word("mm", `${detail.length_mm} × ${detail.breadth_mm}`),
    figure && value != null && `${word(figure)} ${amount(value, unit)} (${amount(limit, unit)})`,
    detail.metres != null && `${duration(detail.seconds)}, ${word("m", detail.metres)}`,
    event.about && word("about_event", event.about),
    event.released?.length && word("also_released", event.released.join(", ")),
    reasonOf(event),
    doer(event),
  ]);
}

export function outcome(event) {
  const { status, ended } = event;
  const parts = [event.false && word("false_by", doer(event.false))];
  if (status === "acknowledged") {
    parts.push(word("acknowledged_by", doer(ended)), ended.about !== event.id && word("released_with", ended.about));
  } else if (status === "ended") {
    parts.push(word("lasted", duration((new Date(ended.time) - new Date(event.time)) / 1000)));
  } else {
    parts.push(word(status));
  }
  return joined(parts);
}
