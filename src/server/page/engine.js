// The panel of the engine's figures, and the form that asks for the API key.
import { $, call, element, whole } from "./common.js";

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
