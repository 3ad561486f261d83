"use strict";
// Names come from the cluster, so they only ever enter the page as text nodes.
const $ = (selector) => document.querySelector(selector);
const decisions = JSON.parse($("#data").textContent);
const scheduler = $("#data").dataset.scheduler;
const FIRST_ROWS = 25, MORE_ROWS = 200;
const view = { column: 0, direction: 1, rows: FIRST_ROWS, evidence: null };

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, label, onclick) {
  return Object.assign(make("button", className, label), { onclick });
}

const badge = (d) => make("span", `verdict ${d.verdict}`, d.verdict);
const columns = [
  { title: "#", value: (d) => d.id, style: "number", show: (d) => make("button", "plain link", d.id) },
  { title: "Time (UTC)", value: (d) => d.time, style: "time" },
  { title: "Preemptor", value: (d) => d.preemptor },
  { title: "Queue", value: (d) => d.queue },
  { title: "Evicted", value: (d) => d.evicted, style: "number" },
  { title: "Smaller plan", value: (d) => d.needed ?? -1, style: "number", show: (d) => d.needed ?? "" },
  { title: "Lost GPU-hours", value: (d) => d.lost, style: "number", show: (d) => d.lost_text },
  { title: "Replay", value: (d) => d.replay },
  { title: "Verdict", value: (d) => d.verdict, show: badge },
];

function matching() {
  const words = $("#search").value.toLowerCase().split(/\s+/);
  const verdict = $("#verdict").value, replay = $("#replay").value;
  const { value } = columns[view.column];
  return decisions
    .filter((d) => (!verdict || d.verdict === verdict) && (!replay || d.replay === replay))
    .filter((d) => (!view.evidence || view.evidence.has(d.id)) && words.every((word) => d.words.includes(word)))
    .sort((a, b) => view.direction * ((value(a) > value(b)) - (value(a) < value(b))));
}

function draw() {
  const found = matching();
  const rows = found.slice(0, view.rows).map((d) => {
    const cells = columns.map((each) => make("td", each.style, (each.show ?? each.value)(d)));
    return Object.assign(make("tr", "", ...cells), { onclick: () => show(d) });
  });
  $("#decisions tbody").replaceChildren(...rows);
  $("#shown").textContent = `${found.length} of ${decisions.length}`;
  $("#more").hidden = found.length <= view.rows;
  $("#evidence").hidden = !view.evidence;
  document.querySelectorAll("#decisions th").forEach((heading, index) => {
    heading.ariaSort = index !== view.column ? null : view.direction > 0 ? "ascending" : "descending";
  });
}

function sortBy(index) {
  view.direction = view.column === index ? -view.direction : 1;
  view.column = index;
  draw();
}

function planCard(title, plan, other) {
  const card = make("div", "card", make("h2", "", title));
  if (plan.victims.length) {
    const cell = (tag) => (text, index) => make(tag, index ? "number" : "", text);
    const headings = ["Workload", "Priority", "GPUs", "Running", "Lost GPU-h"].map(cell("th"));
    const shared = new Set((other ?? plan).victims.map(([name]) => name));
    const rows = plan.victims.map(([name, queue, ...figures]) => {
      const who = make("div", "", name, make("span", "soft", queue));
      return make("tr", shared.has(name) ? "" : "only", ...[who, ...figures].map(cell("td")));
    });
    card.append(make("div", "scroll", make("table", "", make("tr", "", ...headings), ...rows)));
  }
  card.append(...plan.remarks.map((text) => make("p", "soft", text)));
  return card;
}

function show(d) {
  const dialog = $("#detail");
  const ours = d.ours ?? { victims: [], remarks: [d.no_plan] };
  dialog.replaceChildren(
    make("div", "heading", make("h2", "", `Decision ${d.id} `, badge(d)), button("button", "Close", () => dialog.close())),
    ...d.story.map((text) => make("p", "", text)),
    make("div", "row",
      planCard(`${scheduler} evicted ${d.evicted}`, d.theirs, d.ours),
      planCard(d.ours ? `reprieve evicts ${d.needed || "nobody"}` : "reprieve", ours, d.theirs)),
    make("p", "soft", `${d.ours ? "Marked workloads are in one plan only. " : ""}To solve it yourself, run the audit again with --decision ${d.id} --export FOLDER.`));
  history.replaceState(null, "", `#decision-${d.id}`);
  if (!dialog.open) dialog.showModal();
}

function showLinked() {
  const linked = decisions.find((d) => location.hash === `#decision-${d.id}`);
  if (linked) show(linked);
}

$("#decisions thead tr").append(
  ...columns.map((each, index) => make("th", each.style, button("plain", each.title, () => sortBy(index)))));
for (const id of ["#search", "#verdict", "#replay"]) $(id).oninput = draw;
$("#more").onclick = () => { view.rows += MORE_ROWS; draw(); };
$("#evidence").onclick = () => { view.evidence = null; draw(); };
$("#detail").onclose = () => history.replaceState(null, "", location.href.split("#")[0]);
document.querySelectorAll("[data-ids]").forEach((link) => link.onclick = () => {
  view.evidence = new Set(link.dataset.ids.split(" ").map(Number));
  for (const id of ["#search", "#verdict", "#replay"]) $(id).value = "";
  draw();
  $("#decisions").scrollIntoView();
});
addEventListener("hashchange", showLinked);
draw();
showLinked();
