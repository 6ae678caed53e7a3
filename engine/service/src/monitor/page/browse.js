// The parts that need the token: the tree, the sessions and the leases.

import { button, byId, bytes, count, date, html, millis, note, table } from "./dom.js";

async function ask(what, parameters) {
  const token = sessionStorage.getItem("token") ?? "";
  const headers = { Authorization: `Bearer ${token.replace(/[^!-~]/g, "")}` };
  const response = await fetch(`api/${what}?${new URLSearchParams(parameters)}`, { headers });
  const isLocked = response.status === 401;
  byId("unlock").hidden = !isLocked;
  byId("wrong-token").hidden = !token;
  for (const section of document.querySelectorAll(".locked")) section.hidden = isLocked;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Draws one page of a listing into `place`. `starts` has where each page up to this one starts.
async function showPage(place, load, starts = [""]) {
  const turn = (place.turn = {});
  const turnTo = (starts) => () => showPage(place, load, starts);
  const loaded = await load(starts.at(-1)).catch((error) => ({ draw: () => note(error.message) }));
  // A later click has overtaken this one.
  if (place.turn !== turn) return;
  const buttons = [
    button("Previous", starts.length > 1 && turnTo(starts.slice(0, -1))),
    button("Next", loaded.next && turnTo([...starts, loaded.next])),
    button("Refresh", turnTo(starts)),
  ];
  place.replaceChildren(loaded.draw(), html("div", { class: "pager" }, buttons));
}

const link = (label, path) => button(label, () => showNode(path), { class: "link" });
const childOf = (parent, name) => `${parent === "/" ? "" : parent}/${name}`;

function showNode(path, firstName = "") {
  const names = path.split("/").filter(Boolean);
  const crumbs = names.flatMap((name, depth) => [depth ? " / " : " ", link(name, `/${names.slice(0, depth + 1).join("/")}`)]);
  byId("crumbs").replaceChildren(link("/", "/"), ...crumbs);
  byId("node").replaceChildren();
  byId("seek").onsubmit = (event) => {
    event.preventDefault();
    const typed = byId("seek-name").value.trim();
    byId("seek").reset();
    if (typed.startsWith("/")) showNode(typed.replace(/(.)\/+$/, "$1"));
    else showNode(path, typed);
  };
  const load = async (from) => {
    const node = await ask("node", { path, from });
    const rows = node.children.map((child) => [
      [link(child.name, childOf(path, child.name)), child.isEphemeral ? html("small", {}, " ephemeral") : ""],
      bytes(child.bytes),
      count(child.children),
    ]);
    const draw = () => {
      byId("node").replaceChildren(...describe(node));
      return table(["Name", "Size", "Children"], rows, from ? "No children from there on." : "No children.");
    };
    return { draw, next: node.next };
  };
  showPage(byId("children"), load, firstName ? ["", firstName] : [""]);
}

function describe(node) {
  const when = (time, zxid) => (time ? `${date(time)}, zxid ${zxid}` : "with the store");
  const facts = {
    Created: when(node.ctime, node.czxid),
    Changed: `${when(node.mtime, node.mzxid)}, version ${node.version}`,
    ...(node.owner && { Session: node.owner }),
    ACL: node.acl,
    Children: count(node.childCount),
    Data: bytes(node.bytes) + (node.isText ? "" : ", not text, so shown with escapes") + (node.isCut ? "; this is its start" : ""),
  };
  const list = html("dl", {}, Object.entries(facts).flatMap(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)]));
  return node.bytes ? [list, html("pre", {}, node.data)] : [list];
}

async function loadSessions(from) {
  const { sessions, mostEphemerals, next } = await ask("sessions", { from });
  const rows = sessions.map((session) => [
    session.id,
    session.peer ?? "not here",
    millis(session.timeoutMs),
    count(session.ephemerals) + (session.ephemerals === mostEphemerals ? " or more" : ""),
  ]);
  return { draw: () => table(["Id", "Client", "Timeout", "Ephemerals"], rows, "None."), next };
}

async function loadLeases(from) {
  const { leases, next } = await ask("leases", { from });
  const rows = leases.map((lease) => [
    link(lease.path, lease.path),
    [lease.holder, lease.isOverdue ? html("span", { class: "bad" }, " overdue") : ""],
    lease.token,
  ]);
  return { draw: () => table(["Path", "Holder", "Token"], rows, "None."), next };
}

function showAll() {
  showNode("/");
  showPage(byId("sessions"), loadSessions);
  showPage(byId("leases"), loadLeases);
}

// A token after `#` is never sent in a URL. It is kept for this tab, and taken out of the address.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
  showAll();
}

export function startBrowsing() {
  byId("unlock").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", byId("token").value);
    byId("unlock").reset();
    showAll();
  };
  addEventListener("hashchange", takeToken);
  takeToken();
}
