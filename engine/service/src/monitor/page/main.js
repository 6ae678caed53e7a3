// Asks the server how it is every second, and draws that.

import { startBrowsing } from "./browse.js";
import { WINDOW_SECONDS, plot, timeline } from "./charts.js";
import { brief, byId, bytes, count, html, micros, millis, note, table } from "./dom.js";

const FILES_EVERY = 5;
const PATIENCE_MS = 5000;

// What happened between each two answers, oldest first.
let intervals = [];
let previous = null;
let files = null;

async function ask(what) {
  const response = await fetch(`api/${what}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { isAnswer: true });
  return response.json();
}

// Bucket n holds the values up to 2^n. They are taken to be spread evenly in it.
function quantile(counts, share) {
  let rank = share * counts.reduce((sum, count) => sum + count);
  if (rank === 0) return null;
  const bucket = counts.findIndex((count) => (rank -= count) <= 0 && count > 0);
  const [most, least] = [2 ** bucket, bucket ? 2 ** (bucket - 1) : 0];
  return most + ((most - least) * rank) / counts[bucket];
}

function noteInterval(status) {
  const [before, at] = [previous, performance.now() / 1000];
  previous = status;
  intervals = intervals.filter((interval) => at - interval.at <= WINDOW_SECONDS);
  const seconds = (status.figures.uptime_seconds - before?.figures.uptime_seconds) / 1000;
  // There is no earlier answer, or it came before a restart.
  if (!(seconds > 0)) return intervals.push({ at });
  const rate = (read) => Math.max(0, read(status) - read(before)) / seconds;
  const since = (name) => status.spreads[name].counts.map((count, bucket) => count - before.spreads[name].counts[bucket]);
  intervals.push({
    at,
    requests: rate((one) => one.figures.requests_total),
    transactions: rate((one) => one.spreads.batch_transactions.sum),
    p50: quantile(since("commit_seconds"), 0.5),
    p99: quantile(since("commit_seconds"), 0.99),
    sync: quantile(since("sync_seconds"), 0.5),
  });
}

function showHealth(text, isGood) {
  Object.assign(byId("health"), { textContent: text, className: `badge ${isGood ? "good" : "bad"}` });
  document.title = `treering: ${isGood ? byId("role").textContent : text}`;
}

function showPeers({ source, figures, peers }) {
  if (source) {
    const lag = figures.standby_in_touch ? millis(figures.standby_lag_seconds) : `out of touch for ${millis(figures.standby_lag_seconds)}`;
    return byId("peers").replaceChildren(table(["Source", "Role", "This standby's lag"], [[source, "active", lag]]));
  }
  const rows = peers.map(({ name, role, entriesBehind, isSilent }) => [
    name,
    [role, isSilent ? html("span", { class: "bad" }, " not answering") : ""],
    entriesBehind === null ? note("known to the leader") : `${count(entriesBehind)} entries`,
  ]);
  byId("peers").replaceChildren(table(["Name", "Role", "Behind"], rows, "It runs alone."));
}

function show(status) {
  const { figures } = status;
  const warning = (figures.diverged && "the members' trees differ") || (figures.snapshot_failing && "snapshots are failing");
  byId("role").textContent = status.role ?? "";
  showHealth(status.ailment || warning || "healthy", !status.ailment && !warning);
  byId("about").textContent = `${status.listen} · version ${status.version} · up ${millis(figures.uptime_seconds)} · zxid ${status.zxid}`;

  const tiles = {
    Nodes: count(figures.nodes),
    Data: bytes(figures.node_bytes),
    Connections: count(figures.connections),
    Sessions: count(figures.sessions),
    Watches: count(figures.watches),
    Leases: count(figures.leases),
    "Checkpoint age": millis(figures.checkpoint_age_seconds),
    "Log to replay": bytes(figures.unmerged_log_bytes),
  };
  byId("tiles").replaceChildren(...Object.entries(tiles).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

  const points = (name) => intervals.map((interval) => [intervals.at(-1).at - interval.at, interval[name] ?? null]);
  plot(byId("throughput"), { requests: points("requests"), transactions: points("transactions") }, brief);
  plot(byId("latency"), { p99: points("p99"), median: points("p50"), "median sync": points("sync") }, micros);

  byId("files-note").textContent = `${bytes(files.logBytes)} of log with its spares, ${bytes(files.snapshotBytes)} of snapshots; written by ${status.io}`;
  timeline(byId("timeline"), files, figures.applied_entries);
  showPeers(status);
}

async function watch() {
  for (let round = 0; ; round++) {
    try {
      const status = await ask("status");
      if (round % FILES_EVERY === 0 || !previous) files = await ask("files");
      noteInterval(status);
      show(status);
    } catch (error) {
      previous = null;
      showHealth(error.isAnswer ? error.message.trim() : "not answering", false);
    }
    document.querySelector("main").classList.toggle("stale", !previous);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

startBrowsing();
watch();
