"use strict";
// Names come from the cluster, so they only ever enter the page as text nodes.
// The address is the only state: a control writes to it, and `follow` sets everything from it.
const $ = (selector) => document.querySelector(selector);
const { decisions, others, parties, flows } = JSON.parse($("#data").textContent);
const scheduler = $("#data").dataset.scheduler;
const findings = [...document.querySelectorAll("[data-ids]")];
const allNames = [...new Set([...decisions, ...others].flatMap((each) => each.names))];
// A report about one party has a view of that party alone, which needs no name.
const ownParty = parties.find((each) => !each.names.length);
const opening = { headline: [...$("h1").children], notes: [...$("#notes").children] };
const NO_FILTER = { q: "", of: "", verdict: "", replay: "", finding: "" };
const FIRST_ROWS = 25, MORE_ROWS = 200, MOST_VICTIMS = 3;
const CONTROLS = { q: "#search", verdict: "#verdict", replay: "#replay", sort: "#sort" };
const drawn = { filter: null, party: null, decision: null, rows: FIRST_ROWS, others: FIRST_ROWS, typing: false };

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, label, onclick) {
  return Object.assign(make("button", className, label), { onclick });
}

// In a narrow window a table has no head, and each cell shows its own title.
function cell(title, style, content) {
  const node = make("td", style, content);
  if (title) node.dataset.title = title;
  return node;
}

const badge = (d) => make("span", `verdict ${d.verdict}`, d.verdict);
const noted = (text, note) => make("span", "", text, note ? make("span", "soft", note) : "");
const victims = (d) => d.theirs.victims.map(([name]) => name);

function opener(d) {
  return Object.assign(make("button", "plain link", d.id), { id: `open-${d.id}`, ariaLabel: `Open decision ${d.id}` });
}

// Those that the filter asks for come first, so that a row shows why it is there.
function victimList(d, terms) {
  const asked = (name) => terms.some((matches) => [name, name.split("/").pop()].some((each) => matches(each.toLowerCase())));
  const names = victims(d).sort((a, b) => asked(b) - asked(a)), rest = names.length - MOST_VICTIMS;
  return noted(names.slice(0, MOST_VICTIMS).join(", "), rest > 0 && `and ${rest} more`);
}

const columns = {
  id: { title: "#", value: (d) => d.id, style: "number", show: opener },
  time: { title: "Time (UTC)", value: (d) => d.time, style: "time" },
  preemptor: { title: "Preemptor", value: (d) => d.preemptor, style: "wide", show: (d) => noted(d.preemptor, d.queue) },
  victims: { title: "Victims", value: (d) => victims(d)[0] ?? "", style: "wide", show: victimList },
  part: { title: "Its part", value: (d) => (drawn.party ?? ownParty)?.parts[d.id] ?? "", style: "part" },
  evicted: { title: "Evicted", value: (d) => d.evicted, style: "number", worst: "Most evicted first" },
  needless: { title: "Needless", value: (d) => d.needless, style: "number", worst: "Worst first: most needless" },
  lost: { title: "Lost GPU-hours", value: (d) => d.lost ?? -1, style: "number", show: (d) => d.lost_text, worst: "Most GPU-hours lost first" },
  replay: { title: "Replay", value: (d) => d.replay, show: (d) => d.chooser ? `${d.kind ?? "chosen"} by reprieve` : d.replay },
  verdict: {
    title: "Verdict", value: (d) => ["optimal", "uncertain", "excess", "illegal"].indexOf(d.verdict), show: badge,
    worst: "Gravest verdict first",
  },
};

function address() {
  return new URLSearchParams(location.hash.slice(1).replace(/^decision-(\d+)$/, "decision=$1"));
}

function go(changes, replace = false) {
  const state = address();
  for (const [name, value] of Object.entries(changes)) value ? state.set(name, value) : state.delete(name);
  const hash = state.toString().replace(/^decision=(\d+)$/, "decision-$1");
  const step = { opensDecision: Boolean(changes.decision) };
  history[replace ? "replaceState" : "pushState"](step, "", location.href.split("#")[0] + (hash && `#${hash}`));
  follow();
}

function follow() {
  const state = address(), id = state.get("decision");
  state.delete("decision");
  for (const [name, control] of Object.entries(CONTROLS)) {
    const value = state.get(name) ?? "";
    if ($(control).value !== value) $(control).value = value;
    if ($(control).selectedIndex < 0) $(control).value = "";
  }
  if (drawn.filter !== state.toString()) {
    Object.assign(drawn, { filter: state.toString(), rows: FIRST_ROWS, others: FIRST_ROWS });
    draw();
  }
  const decision = decisions.find((d) => String(d.id) === id);
  if (decision !== drawn.decision) decision ? show(decision) : hide();
}

// Closing takes back the step that opened the decision, so that Back does not open it again.
function leaveDecision() {
  const wasOpenedHere = history.state?.opensDecision;
  go({ decision: "" }, true);
  if (wasOpenedHere) history.back();
}

// Whether a name is these pieces in order, with any text between them.
function fits(name, [first, ...pieces]) {
  if (!pieces.length) return name === first;
  const last = pieces.pop();
  let at = first.length;
  const hasNext = (piece) => (at = name.indexOf(piece, at)) >= 0 && (at += piece.length) <= name.length - last.length;
  return name.startsWith(first) && name.endsWith(last) && ["", ...pieces].every(hasNext);
}

// A word is taken as whole names if it is in quotes or fits some. Otherwise it may stand anywhere in a name.
function termsOf(text) {
  return (text.toLowerCase().match(/\S+/g) ?? []).map((word) => {
    const pieces = word.replace(/^"|"$/g, "").split("*");
    const isWhole = /^".+"$/.test(word) || allNames.some((name) => fits(name, pieces));
    return (name) => fits(name, isWhole ? pieces : ["", ...pieces, ""]);
  });
}

function partyAsked() {
  const name = $("#search").value.trim().replace(/^"(.+)"$/, "$1").toLowerCase(), kind = address().get("of");
  const named = parties.filter((party) => party.names.some((each) => each.toLowerCase() === name));
  return named.find((party) => party.kind === kind) ?? named[0];
}

function queueLink(name) {
  const href = `#${new URLSearchParams({ q: name, of: "queue" })}`;
  return name && !ownParty ? Object.assign(make("a", "", name), { href }) : name || "unknown";
}

// The figures above the filter become the party's own. Whoever is typing keeps their place in the window.
function drawParty(party) {
  const place = $("#search").getBoundingClientRect().top, pairs = party?.flows ?? flows;
  drawn.party = party;
  document.body.classList.toggle("of-one", Boolean(party));
  $("#list").classList.toggle("with-part", Boolean(party ?? ownParty));
  $("h1").replaceChildren(...party?.headline.map((text) => make("div", "", text)) ?? opening.headline);
  $("#notes").replaceChildren(...party?.notes.map((text) => make("p", "soft", text)) ?? opening.notes);
  $("#pairs tbody")?.replaceChildren(...pairs.map(([by, queue, evictions, hours]) => {
    const heat = Object.assign(make("td", "number", evictions), { style: `--heat: ${evictions / pairs[0][2]}` });
    const pair = make("td", "", queueLink(by), " evicts from ", queueLink(queue));
    return make("tr", "", pair, heat, make("td", "number", hours));
  }));
  if (document.activeElement === $("#search")) scrollBy(0, $("#search").getBoundingClientRect().top - place);
}

function draw() {
  const party = partyAsked();
  if (party !== drawn.party) drawParty(party);
  const terms = termsOf($("#search").value), verdict = $("#verdict").value, replay = $("#replay").value;
  const evidence = findings[address().get("finding") - 1]?.dataset.ids.split(" ").map(Number);
  const isNamed = (each) => terms.every((matches) => each.names.some(matches));
  const order = $("#sort").value || "time", key = order.replace("-", ""), direction = order === key ? 1 : -1;
  const { value } = columns[key], among = evidence && new Set(evidence);
  const found = decisions
    .filter((d) => (!verdict || d.verdict === verdict) && (!replay || d.replay === replay))
    .filter((d) => (!among || among.has(d.id)) && (party ? d.id in party.parts : isNamed(d)))
    .sort((a, b) => direction * ((value(a) > value(b)) - (value(a) < value(b))));
  $("#list tbody").replaceChildren(...found.slice(0, drawn.rows).map((d) => {
    const cells = Object.values(columns).map((each) => cell(each.title, each.style, (each.show ?? each.value)(d, terms)));
    return Object.assign(make("tr", "", ...cells), { onclick: () => go({ decision: d.id }) });
  }));
  document.querySelectorAll("#list th").forEach((heading) => {
    heading.ariaSort = heading.dataset.key !== key ? null : direction > 0 ? "ascending" : "descending";
  });
  $("#more").hidden = found.length <= drawn.rows;
  $("#evidence").hidden = !evidence;
  $("#clear").hidden = !(terms.length || verdict || replay || evidence);
  const rest = verdict || replay || evidence ? [] : others.filter(isNamed);
  drawOthers(rest);
  const also = others.length ? `, and ${rest.length} of ${others.length} other evictions below` : "";
  const isUnknown = !party && terms.some((matches) => !allNames.some(matches));
  const remark = isUnknown ? " No eviction in this report has that name. Check its spelling."
    : party ?? ownParty ? " The columns after its part are for the whole decision." : "";
  $("#shown").textContent = `${found.length} of ${decisions.length} decisions${also}.${remark}`;
}

function drawOthers(found) {
  const titles = ["Time (UTC)", "Workload", "Queue", "Reason", "Message"], styles = ["time", "wide", "", "", "wide"];
  $("#others thead tr").replaceChildren(...titles.map((title) => make("th", "", title)));
  $("#others tbody").replaceChildren(...found.slice(0, drawn.others).map((each) =>
    make("tr", "", ...each.cells.map((text, index) => cell(titles[index], styles[index], text)))));
  $("#others").hidden = !found.length;
  $("#more-others").hidden = found.length <= drawn.others;
}

function planCard(title, plan, other, caveat) {
  const card = make("div", "card", make("h2", "", title), caveat ? make("p", "warning", caveat) : "");
  if (plan.victims.length) {
    const titles = ["Priority", "GPUs", "Running", "Lost GPU-h"];
    const head = make("tr", "", make("th", "", "Workload"), ...titles.map((text) => make("th", "number", text)));
    const shared = new Set((other ?? plan).victims.map(([name]) => name));
    const rows = plan.victims.map(([name, queue, ...figures]) => make("tr", shared.has(name) ? "" : "only",
      cell("", "wide", noted(name, queue)), ...figures.map((text, index) => cell(titles[index], "number", text))));
    card.append(make("div", "scroll", make("table", "cards", make("thead", "", head), make("tbody", "", ...rows))));
  }
  card.append(...plan.remarks.map((text) => make("p", "soft", text)));
  return card;
}

function show(d) {
  const dialog = $("#detail"), ours = d.ours ?? { victims: [], remarks: [d.no_plan] };
  const title = Object.assign(make("h2", "", `Decision ${d.id} `, badge(d)), { id: "detail-title" });
  const close = button("button", "Close", () => dialog.close());
  dialog.replaceChildren(
    make("div", "heading", title, close),
    ...d.story.map((text) => make("p", "", text)),
    ...d.rules.map((text) => make("p", "soft", text)),
    make("div", "row",
      planCard(`${d.chooser ?? scheduler} ${d.kind === "move" ? "moved" : "evicted"} ${d.evicted || "nobody"}`, d.theirs, d.ours),
      planCard(d.ours ? `A ${d.better} plan evicts ${d.needed || "nobody"}` : `A ${d.better} plan`, ours, d.theirs, d.caveat)),
    make("p", "soft", `${d.ours ? "Marked workloads are in one plan only. " : ""}To solve it yourself, run the audit again with --decision ${d.id} --export FOLDER.`));
  drawn.decision = d;
  if (!dialog.open) dialog.showModal();
  close.focus();
}

function hide() {
  const was = drawn.decision;
  drawn.decision = undefined;
  $("#detail").close();
  if (was) ($(`#open-${was.id}`) ?? $("#search")).focus();
}

function sortBy(key) {
  const first = columns[key].worst ? `-${key}` : key, now = $("#sort").value || "time";
  const next = now !== first ? first : first === key ? `-${key}` : key;
  go({ sort: next === "time" ? "" : next });
}

for (const [key, each] of Object.entries(columns)) {
  const heading = make("th", each.style, button("plain", each.title, () => sortBy(key)));
  heading.dataset.key = key;
  $("#list thead tr").append(heading);
  const labels = key === "time" ? ["Oldest first", "Newest first"] : [`By ${each.title}`, each.worst ?? `By ${each.title}, reversed`];
  [key === "time" ? "" : key, `-${key}`].forEach((value, index) => {
    const hidden = key !== "time" && !(index && each.worst);
    $("#sort").append(Object.assign(new Option(labels[index], value), { hidden }));
  });
}
for (const [name, control] of Object.entries(CONTROLS)) {
  // One run of typing is one step of the browser's history.
  $(control).oninput = () => {
    const goesOn = drawn.typing && name === "q";
    drawn.typing = name === "q";
    go({ [name]: $(control).value, ...(name === "q" && { of: "" }) }, goesOn);
  };
}
$("#search").onchange = $("#search").onblur = () => { drawn.typing = false; };
$("#more").onclick = () => {
  const next = drawn.rows;
  drawn.rows += MORE_ROWS;
  draw();
  document.querySelectorAll("#list tbody button")[next].focus();
};
$("#more-others").onclick = () => { drawn.others += MORE_ROWS; draw(); };
$("#evidence").onclick = () => { go({ finding: "" }); $("#search").focus(); };
$("#clear").onclick = () => { $("#search").focus(); go(NO_FILTER); };
$("#detail").onclose = () => { if (drawn.decision && !$("#detail").open) leaveDecision(); };
$("main").onclick = (event) => { if (event.target.closest("a")) scrollTo(0, 0); };
findings.forEach((link, index) => link.onclick = () => {
  go({ ...NO_FILTER, finding: index + 1 });
  $("#decisions").scrollIntoView();
  $("#evidence").focus({ preventScroll: true });
});
for (const event of ["popstate", "hashchange", "pageshow"]) addEventListener(event, () => { drawn.typing = false; follow(); });
follow();
