// Text reaches the page only through textContent and text nodes, and the content security policy forbids the rest.

const $ = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");

function call(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  return fetch(path, { ...options, headers });
}

// ---- The chat

let messages = [];
let answering = null; // the AbortController of the answer in progress

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Fenced code gets a box. Nothing else of Markdown is interpreted.
function showContent(target, text) {
  const pieces = text.split(/^```.*\n?/m);
  target.replaceChildren(...pieces.map((piece, i) => (i % 2 ? element("pre", piece) : piece)));
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection closed before the answer was complete.");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      if (event.startsWith("data: ")) yield JSON.parse(event.slice("data: ".length));
    }
  }
}

function factsOf(timings, finishReason) {
  const facts = [`${whole(timings.predicted_n)} tokens`, `${whole(timings.predicted_per_second)} a second`];
  facts.push(`${whole(timings.cache_n)} of ${whole(timings.cache_n + timings.prompt_n)} prompt tokens cached`);
  if (finishReason === "length") facts.push("reached the limit");
  return facts.join(" · ");
}

function requestBody() {
  const body = { messages, stream: true };
  if ($("effort").value) body.reasoning_effort = $("effort").value;
  if ($("temperature").value) body.temperature = Number($("temperature").value);
  return JSON.stringify(body);
}

// Follows the end of the chat, unless the reader has scrolled away from it.
function keepingScroll(change) {
  const scroller = $("scroller");
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

function setAnswering(controller) {
  answering = controller;
  $("send").hidden = Boolean(controller);
  $("stop").hidden = !controller;
}

async function streamInto(view, reply, signal) {
  const part = (selector) => view.querySelector(selector);
  let frame = 0;
  const draw = () =>
    keepingScroll(() => {
      frame = 0;
      part("details").hidden = !reply.reasoning_content;
      part(".reasoning").textContent = reply.reasoning_content;
      showContent(part(".content"), reply.content);
    });
  try {
    const response = await call("v1/chat/completions", { method: "POST", body: requestBody(), signal });
    if (!response.ok) throw new Error((await response.json()).error.message);
    for await (const chunk of chunksOf(response)) {
      if (chunk.error) throw new Error(chunk.error.message);
      const { delta, finish_reason } = chunk.choices[0];
      if (delta.content && !reply.content && reply.reasoning_content.length > 400) part("details").open = false;
      reply.reasoning_content += delta.reasoning_content ?? "";
      reply.content += delta.content ?? "";
      if (chunk.timings) part(".facts").textContent = factsOf(chunk.timings, finish_reason);
      frame ||= requestAnimationFrame(draw);
    }
  } catch (error) {
    if (signal.aborted) part(".facts").textContent = "Stopped";
    else Object.assign(part(".problem"), { hidden: false, textContent: error.message });
  }
  cancelAnimationFrame(frame);
  draw();
}

async function answer() {
  const view = $("answer").content.firstElementChild.cloneNode(true);
  const reply = { role: "assistant", content: "", reasoning_content: "" };
  const conversation = messages; // "New chat" replaces it
  view.classList.add("busy");
  view.querySelector(".again").onclick = () => {
    if (messages.at(-1) === reply) messages.pop();
    view.remove();
    answer();
  };
  $("turns").append(view);
  $("scroller").scrollTop = $("scroller").scrollHeight;
  setAnswering(new AbortController());
  await streamInto(view, reply, answering.signal);
  if (reply.content) conversation.push(reply);
  keepingScroll(() => view.classList.remove("busy"));
  setAnswering(null);
}

function ask(text) {
  messages.push({ role: "user", content: text });
  $("welcome").hidden = true;
  $("turns").append(element("div", text, "user"));
  answer();
}

function fitMessageBox() {
  $("message").style.height = "auto";
  $("message").style.height = `${$("message").scrollHeight}px`;
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  if (answering || !$("message").value.trim()) return;
  ask($("message").value);
  $("message").value = "";
  fitMessageBox();
};
$("message").oninput = fitMessageBox;
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("stop").onclick = () => answering?.abort();
$("new").onclick = () => {
  answering?.abort();
  messages = [];
  $("turns").replaceChildren();
  $("welcome").hidden = false;
  $("message").focus();
};
for (const example of $("examples").children) example.onclick = () => ask(example.textContent);

// ---- The engine

const rates = Array(60).fill(0); // tokens a second, at each of the last polls
const darkness = matchMedia("(prefers-color-scheme: dark)");
let previous = null;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const percent = (part, total) => `${whole((100 * part) / total)}%`;
const size = (bytes) => (bytes < 2 ** 30 ? `${whole(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`);

function contextFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  return canvas.getContext("2d");
}

function drawRates() {
  const canvas = $("history");
  const context = contextFor(canvas);
  const step = canvas.width / rates.length;
  const highest = Math.max(1, ...rates);
  rates.forEach((rate, i) => {
    const height = Math.max(2 * devicePixelRatio, (canvas.height * rate) / highest);
    context.fillStyle = colour(rate > 0 ? "main" : "line");
    context.fillRect(Math.round(i * step), canvas.height - height, Math.round(step * 0.7), height);
  });
}

// The main device has the first, and each other owner the next.
const ownerColours = () => ["main", ...[1, 2, 3, 4, 5, 6, 7, 8].map((owner) => `owner-${owner}`)].map(colour);

function drawExperts(layers) {
  const canvas = $("experts");
  const experts = Math.max(...layers.map((layer) => layer.length));
  canvas.style.height = `${layers.length * Math.min(18, Math.max(3, canvas.clientWidth / experts))}px`;
  const context = contextFor(canvas);
  const x = (expert) => Math.round((expert * canvas.width) / experts);
  const y = (layer) => Math.round((layer * canvas.height) / layers.length);
  const gap = x(1) >= 8 ? 2 : 0;
  const colours = ownerColours();
  layers.forEach((owners, layer) =>
    [...owners].forEach((owner, expert) => {
      context.fillStyle = colours[owner];
      context.fillRect(x(expert), y(layer), x(expert + 1) - x(expert) - gap, y(layer + 1) - y(layer) - gap);
    }),
  );
}

function showShare(id, part, total) {
  $(id).textContent = total ? percent(part, total) : "–";
  $(`${id}-bar`).style.width = total ? percent(part, total) : 0;
}

function showSpeed(metrics) {
  const now = performance.now();
  const gained = (name) => metrics[name] - (previous?.metrics[name] ?? 0);
  const showRate = (id, tokens, seconds, unit) => {
    if (gained(seconds) > 0) $(id).textContent = whole(gained(tokens) / gained(seconds)) + unit;
  };
  showRate("speed", "generated_tokens_total", "decode_seconds_total", "");
  showRate("prefill", "prefilled_tokens_total", "prefill_seconds_total", " tokens a second");
  rates.shift();
  rates.push(previous ? Math.max(0, (1000 * gained("generated_tokens_total")) / (now - previous.time)) : 0);
  previous = { metrics, time: now };
  drawRates();
}

function ownerRow(name, share, index) {
  const term = Object.assign(element("dt", name, "owner"), { title: name });
  term.style.setProperty("--mark", ownerColours()[index]);
  return [term, element("dd", share)];
}

function showOwners({ device, device_name, owners, metrics }) {
  const table = owners?.layers.join("") ?? "";
  const count = (index) => whole(table.split(index).length - 1);
  const others = (owners?.others ?? []).flatMap((owner, i) =>
    ownerRow(`${owner.device}, ${owner.device_name}`, owner.lost ? "lost" : count(i + 1), i + 1),
  );
  $("owners").replaceChildren(...ownerRow(`Main: ${device}, ${device_name}`, owners ? count(0) : "all", 0), ...others);
  $("experts").hidden = !table;
  if (!table) {
    $("experts-note").textContent = owners ? "" : "One device holds every expert.";
    return;
  }
  const routes = metrics.decode_routes_total;
  $("experts-note").textContent = routes
    ? `A row is a layer. The main device ran ${percent(metrics.decode_main_routes_total, routes)} of the routes; ` +
      `${whole(metrics.expert_swaps_total)} experts moved.`
    : "A row is a layer.";
  drawExperts(owners.layers);
}

function showStatus(status) {
  const metrics = status.metrics;
  const hits = metrics.cache_memory_hits_total + metrics.cache_disk_hits_total;
  const onDisk = metrics.cache_disk_bytes ? `, and ${size(metrics.cache_disk_bytes)} on disk` : "";
  $("model").textContent = `${status.model} · ${whole(status.context)} tokens of context`;
  $("thinking").hidden = !status.can_think;
  $("running").textContent = `${metrics.requests_running} of ${status.parallel}`;
  $("waiting").textContent = metrics.requests_waiting;
  $("hits").textContent = `${whole(hits)} of ${whole(hits + metrics.cache_misses_total)} requests`;
  $("stored").textContent = size(metrics.cache_memory_bytes) + onDisk;
  $("drafter").textContent = status.draft === "none" ? "no drafter is loaded" : "of drafts accepted";
  showShare("reused", metrics.cached_tokens_total, metrics.cached_tokens_total + metrics.prefilled_tokens_total);
  showShare("accepted", metrics.drafts_accepted_total, metrics.drafts_offered_total);
  showSpeed(metrics);
  showOwners(status);
  // A canvas keeps the colours that it was drawn in.
  darkness.onchange = () => {
    drawRates();
    showOwners(status);
  };
}

function showState(state) {
  const names = { ok: "Ready", loading: "Loading the model", draining: "Shutting down", locked: "Locked" };
  Object.assign($("state"), { textContent: names[state] ?? "Unreachable", className: state });
  $("unlock").hidden = state !== "locked";
  $("composer").hidden = state === "locked";
}

function askForKey() {
  if (sessionStorage.getItem("key")) $("key-label").textContent = "That key is wrong";
  sessionStorage.removeItem("key");
  showState("locked");
  $("key").focus();
}

// Polling stops while the page is locked, so that refusals do not fill the server's log.
async function poll() {
  try {
    if (!document.hidden) {
      const response = await call("status");
      if (response.status === 401) return askForKey();
      const status = await response.json();
      showState(status.status);
      showStatus(status);
    }
  } catch {
    showState("unreachable");
  }
  setTimeout(poll, 1000);
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  // A header cannot hold other characters, and no key has them.
  sessionStorage.setItem("key", $("key").value.trim().replace(/[^!-~]/g, "?"));
  $("key").value = "";
  poll();
};
poll();
