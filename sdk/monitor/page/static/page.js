"use strict";

const WORDS = {
  language: ["中文", "English"],
  stale: ["NO DATA: this page has lost the monitor", "无数据：页面与监控程序的连接已中断"],
  log_failing: ["Events cannot be written to disk", "事件无法写入磁盘"],
  no_data: ["NO DATA", "无数据"],
  starting: ["STARTING", "启动中"],
  clear: ["CLEAR", "正常"],
  alarm: ["ALARM", "报警"],
  unknown: ["UNKNOWN", "未知"],
  fault: ["FAULT", "故障"],
  no_picture: ["No fresh picture", "没有新的画面"],
  late: ["The result came too late", "结果超时"],
  dark: ["Too dark", "画面过暗"],
  blinded: ["Blinded by light", "强光致盲"],
  covered: ["Lens covered", "镜头被遮挡"],
  non_finite: ["The model gave no valid result", "模型输出无效"],
  frozen: ["Picture frozen", "画面冻结"],
  moved: ["Camera out of place", "摄像机已移位"],
  too_few_frames: ["Too few frames for the belt's speed", "帧率不足以跟上带速"],
  roof_hidden: ["Roof not visible", "看不到顶板"],
  hung: ["The model has hung", "推理无响应"],
  error: ["Error; see the monitor's output", "出错，请查看监控程序的输出"],
  wrong_password: ["Wrong password for the camera", "摄像机密码错误"],
  slow_decoder: ["The video cannot be decoded in time", "视频解码速度不足"],
  damaged_stream: ["Video packets were lost", "视频数据包丢失"],
  self_test_failed: ["Self-test failed: an object could be missed", "自检未通过：可能漏检异物"],
  unfamiliar: ["Not the scene that the model was trained on", "画面与训练场景不符"],
  wrong_shape: ["The picture's shape has changed: rotated, or another stream", "画面比例已改变：图像被旋转或码流不同"],
  unmeasured: ["The belt, or a figure that could stop it, cannot be measured", "无法测量皮带或可触发停机的指标"],
  limit: ["Over its stop level", "超过停机限值"],
  warning: ["Over its warning level", "超过预警限值"],
  named: ["Object recognised", "已识别异物"],
  over_limit: ["Refused: a figure is still over its stop level", "已拒绝：指标仍超过停机限值"],
  drift: ["Drift", "跑偏"],
  width: ["Belt width", "带宽"],
  load: ["Load", "负载"],
  load_offset: ["Load off centre", "偏载"],
  lump_size: ["Largest lump", "最大块度"],
  lump_count: ["Big lumps", "大块数量"],
  gangue_share: ["Gangue", "含矸率"],
  recent_gangue_share: ["Gangue, recent", "近期含矸率"],
  restart: ["The monitor was not running", "监控程序未运行"],
  unwatched: ["Belt passed unwatched", "有一段皮带未被监视"],
  gap: ["Belt passed unwatched; not latched", "有一段皮带未被监视（未锁存）"],
  log_lost: ["The event log was lost or damaged", "事件记录丢失或损坏"],
  log_rebuilt: ["The event log was rebuilt", "事件记录已重建"],
  inherited: ["Alarm taken over from another camera name", "报警继承自另一摄像机名称"],
  stationary: ["Something faint stays in one place", "有微弱异常停在原处"],
  not_moving: ["not moving: jammed, or a long rip", "未随皮带移动：卡料或纵向撕裂"],
  mark_learnt: ["False alarm learnt", "已学习该误报"],
  mark_refused: ["False alarm not learnt", "未能学习该误报"],
  latched: ["Alarm latched", "报警已锁存"],
  observe_only: ["Observing only", "仅观察模式"],
  acknowledge: ["Acknowledge event", "确认事件"],
  learn: ["Accept this position", "接受当前位置"],
  in_view: ["Refused: the object is still in view", "已拒绝：异物仍在画面中"],
  cannot_see: ["Refused: the camera cannot see the belt", "已拒绝：摄像机看不到皮带"],
  not_latched: ["Refused: that is not the latched event", "已拒绝：不是当前锁存的事件"],
  failed: ["The request failed", "请求失败"],
  events: ["Events", "事件"],
  object: ["Foreign object", "发现异物"],
  unclean_stop: ["The monitor stopped without warning", "监控程序异常停止"],
  acknowledged: ["Acknowledged", "已确认"],
  marked_false: ["Marked false", "已标记为误报"],
  model_swapped: ["New model in use", "已启用新模型"],
  model_refused: ["New model refused", "新模型被拒绝"],
  position_learnt: ["Camera position accepted", "已接受摄像机位置"],
  mark_false: ["False alarm", "误报"],
  clip: ["Clip", "录像"],
  score: ["Score", "得分"],
  threshold: ["Threshold", "阈值"],
  roof: ["Roof", "顶板"],
  floor: ["Floor", "底板"],
  thickness: ["Seam", "煤厚"],
  drum: ["Drum", "滚筒"],
  latency: ["Latency", "延迟"],
  stop_in: ["At the stop point in", "距停止点"],
};
const STALE_MS = 1500;
const TREND_POINTS = 240;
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

let chinese = (localStorage.language ?? navigator.language).startsWith("zh");
let heardAt = -Infinity;
let shownEvents = "";
const cards = [];
const word = (key) => WORDS[key]?.[Number(chinese)] ?? key;
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, method = "GET") {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, signal: AbortSignal.timeout(STALE_MS) });
  if (!response.ok && response.status !== 409) throw new Error(response.statusText);
  return response.json();
}

function translate() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  byId("language").textContent = word("language");
  for (const node of document.querySelectorAll("[data-word]")) node.textContent = word(node.dataset.word);
  shownEvents = "";
}

function addCard(index) {
  const section = byId("camera").content.firstElementChild.cloneNode(true);
  const card = { section, part: (selector) => section.querySelector(selector), trend: [] };
  card.part(".acknowledge").onclick = async () => {
    const answer = await ask(`api/cameras/${index}/acknowledge/${card.latched}`, "POST").catch(() => ({ refused: "failed" }));
    card.part(".refusal").textContent = answer.refused ? word(answer.refused) : "";
  };
  card.part(".learn").onclick = () => ask(`api/cameras/${index}/learn-position`, "POST");
  byId("cameras").append(section);
  translate();
  return (cards[index] = card);
}

function drawTrend(canvas, trend, colours) {
  const pen = canvas.getContext("2d");
  const values = trend.flat().filter((value) => value !== null);
  const low = Math.min(...values);
  const span = Math.max(...values) - low || 1;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.lineWidth = 2;
  colours.forEach((colour, line) => {
    pen.strokeStyle = colour;
    pen.beginPath();
    trend.forEach((point, index) => {
      if (point[line] === null) return;
      const x = canvas.width * (1 - (trend.length - index) / TREND_POINTS);
      const y = canvas.height * (0.9 - (0.8 * (point[line] - low)) / span);
      pen[(trend[index - 1]?.[line] ?? null) === null ? "moveTo" : "lineTo"](x, y);
    });
    pen.stroke();
  });
}

function amount(value, unit) {
  if (unit === "count") return `${value}`;
  return unit === "mm" ? `${value.toFixed(0)} mm` : `${(100 * value).toFixed(1)} %`;
}

// A figure that has limits is always listed, so that one that cannot be measured does not pass for one in range.
function profileItems({ profile, levels }) {
  return Object.entries(PROFILE)
    .filter(([key]) => profile && (profile[key] != null || key in levels))
    .map(([key, unit]) => {
      const missing = levels[key] === "unknown" ? word("unknown") : "–";
      const text = profile[key] == null ? missing : amount(profile[key], unit === LENGTH ? profile.unit : unit);
      return element("li", { className: `level-${levels[key] ?? "none"}` }, `${word(key)} ${text}`);
    });
}

function showCamera(camera, index) {
  const card = cards[index] ?? addCard(index);
  const { advice, latched } = camera;
  const belt = camera.kind === "belt";
  if (latched !== card.latched) card.part(".refusal").textContent = "";
  card.latched = latched;
  card.section.className = `${camera.state} ${latched ? "latched" : ""}`;
  card.part("h2").textContent = camera.name;
  card.part(".state").textContent = word(camera.state);
  const notes = [latched && "latched", camera.state !== "starting" && camera.reason, camera.observe_only && "observe_only"];
  if (camera.stationary_in_view && !latched) notes.push("stationary");
  const causes = belt ? [camera.hazard, ...camera.tripped.map(word)].filter(Boolean) : [];
  card.part(".reason").textContent = [...notes.filter(Boolean).map(word), ...causes].join(" · ");
  card.part(".profile").replaceChildren(...profileItems(camera));
  card.part(".acknowledge").hidden = !latched;
  card.part(".acknowledge").textContent = `${word("acknowledge")} ${latched}`;
  card.part(".learn").hidden = camera.reason !== "moved";

  const unit = advice?.unit === "mm" ? " mm" : " ‰";
  const figures = belt
    ? [["score", camera.score, 2, ""], ["threshold", camera.threshold, 2, ""], ["stop_in", camera.stop_in_s, 1, " s"]]
    : [...["roof", "floor", "thickness"].map((key) => [key, advice?.[key], 0, unit]), ["drum", advice?.drum_mm, 0, " mm"]];
  card.part(".figures").textContent = [...figures, ["latency", camera.latency_ms, 1, " ms"]]
    .filter(([, value]) => value != null)
    .map(([key, value, digits, suffix]) => `${word(key)} ${value.toFixed(digits)}${suffix}`)
    .join(" · ");
  const beltPoint = camera.inspected ? [camera.score, camera.threshold] : [camera.profile?.drift ?? null, 0];
  const point = belt ? beltPoint : [advice?.roof ?? null, advice?.floor ?? null];
  card.trend = [...card.trend.slice(1 - TREND_POINTS), point];
  drawTrend(card.part("canvas"), card.trend, belt ? ["#fff", "#f44"] : ["#ff0", "#0ff"]);
  if (card.part("img").complete) card.part("img").src = `cameras/${index}/live.jpg?${Date.now()}`;
}

function eventRow(event, markedFalse) {
  const link = (suffix, content) => element("a", { href: `events/${event.id}.${suffix}`, target: "_blank" }, content);
  const markFalse = () => ask(`api/events/${event.id}/false`, "POST");
  const jammed = event.kind === "object" && event.detail.moving === false;
  const length = "metres" in event.detail && `${event.detail.seconds} s, ${event.detail.metres} m`;
  const { figure, value, limit, unit, name, length_mm, breadth_mm } = event.detail;
  const crossing = figure && `${word(figure)} ${amount(value, unit)} (${amount(limit, unit)})`;
  const size = length_mm && `${length_mm} × ${breadth_mm} mm`;
  const cells = [
    event.id,
    new Date(event.time).toLocaleString(document.documentElement.lang),
    event.camera,
    [word(event.kind), name, size, crossing, jammed && word("not_moving"), length, event.about, event.detail.source, word(event.detail.reason)].filter(Boolean).join(" · "),
    event.snapshot ? link("jpg", element("img", { src: `events/${event.id}.jpg`, alt: "" })) : "",
    event.clip ? link("mp4", word("clip")) : "",
    event.kind === "object" && !markedFalse ? element("button", { onclick: markFalse }, word("mark_false")) : "",
  ];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

async function showState() {
  const askedAt = performance.now();
  const state = await ask("api/state");
  heardAt = askedAt;
  byId("box").textContent = state.box;
  byId("log-failing").hidden = !state.log_failing;
  state.cameras.forEach(showCamera);
}

async function showEvents() {
  const events = await ask("api/events");
  if (JSON.stringify(events) === shownEvents) return;
  shownEvents = JSON.stringify(events);
  const marked = new Set(events.filter((event) => event.kind === "marked_false").map((event) => event.about));
  byId("events").replaceChildren(...events.map((event) => eventRow(event, marked.has(event.id))));
}

// An old "clear" on a screen is the worst thing that this page could show.
function showAge() {
  if (!document.body.classList.toggle("stale", performance.now() - heardAt > STALE_MS)) return;
  for (const card of cards) {
    card.section.className = "";
    card.part(".state").textContent = word("no_data");
    card.part(".figures").textContent = "";
    card.part(".profile").replaceChildren();
  }
}

async function repeat(task, pauseMs) {
  await task().catch(() => {});
  setTimeout(repeat, pauseMs, task, pauseMs);
}

byId("language").onclick = () => {
  chinese = !chinese;
  localStorage.language = chinese ? "zh" : "en";
  translate();
};
translate();
repeat(showState, 250);
repeat(showEvents, 1000);
setInterval(showAge, 200);
