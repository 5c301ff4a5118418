// Shows what Python recorded and Graphviz laid out. Every name and number reaches the page as a text node.
"use strict";
const byId = (id) => document.getElementById(id);
const { items, steps, pictures, rules, notices } = JSON.parse(byId("data").textContent);
const [stage, canvas, slider, search, found, details] = ["stage", "canvas", "slider", "search", "found", "details"].map(byId);
const ROOT = 0, READABLE = 0.95, LARGEST = 1.6, MOST_FOUND = 40, MOST_FLOWS = 24;
const firstBackward = steps.findIndex((step) => step.phase === "backward");
const view = { x: 0, y: 0, scale: 1, width: 0, height: 0, isOverview: false };
let at = 0, group = null, selected = null, cards = new Map();

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  return element;
}
function makeSvg(tag, attributes, ...children) {
  const element = document.createElementNS(canvas.firstChild.namespaceURI, tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.append(...children);
  return element;
}
const button = (text, onclick, className = "") => Object.assign(make("button", className, text), { onclick });
const pathTo = (id) => (id === null ? [] : [...pathTo(items[id].parent), id]);
const cardFor = (id) => pathTo(id).findLast((each) => cards.has(each));
const canOpen = (id) => "picture" in items[id];

// Panning and zooming

function place() {
  canvas.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}
function zoom(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  factor = Math.min(Math.max(view.scale * factor, 0.02), 5) / view.scale;
  Object.assign(view, { x: x - (x - view.x) * factor, y: y - (y - view.y) * factor, scale: view.scale * factor });
  place();
}
function fit(smallest = 0) {
  const whole = Math.min(stage.clientWidth / view.width, stage.clientHeight / view.height, LARGEST);
  view.isOverview = false;
  view.scale = whole > 0.75 * smallest ? whole : smallest;
  view.x = Math.max((stage.clientWidth - view.width * view.scale) / 2, 0);
  view.y = (stage.clientHeight - view.height * view.scale) / 2;
  place();
}
// A picture opens large enough to read, except that a tall one is shown from top to bottom until an op is picked.
function refit() {
  const byHeight = stage.clientHeight / view.height, isOverview = steps[at].item === null && byHeight < READABLE / 2;
  fit(isOverview ? byHeight : READABLE);
  view.isOverview = isOverview;
}
// Pans no further than it takes to show each card. Where they don't all fit, the last one wins.
function reveal(...ids) {
  const shift = (low, high, from, to) => (low < from ? from - low : high > to ? to - high : 0);
  for (const id of ids.filter((id) => cards.has(id))) {
    const box = cards.get(id).getBoundingClientRect(), frame = stage.getBoundingClientRect();
    const margin = view.width * view.scale > frame.width ? Math.min(frame.width / 12, 90) : 0; // shows what comes next
    view.x += shift(box.left, box.right, frame.left + margin, frame.right - margin);
    view.y += shift(box.top, box.bottom, frame.top + 8, frame.bottom - 8);
    place();
  }
}
const pointers = new Map();
let dragged = 0;
stage.onpointerdown = (event) => { pointers.set(event.pointerId, event); dragged = 0; };
onpointerup = onpointercancel = (event) => pointers.delete(event.pointerId);
onpointermove = (event) => {
  const last = pointers.get(event.pointerId);
  if (!last || !event.buttons) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((each) => each !== event);
  const distance = (one, two) => Math.hypot(one.clientX - two.clientX, one.clientY - two.clientY);
  dragged += distance(event, last);
  if (other) return zoom(distance(event, other) / distance(last, other) || 1);
  view.x += event.clientX - last.clientX;
  view.y += event.clientY - last.clientY;
  place();
};
stage.addEventListener("wheel", (event) => {
  if (!document.hasFocus() && window !== top) return; // until it is clicked, the notebook scrolls past it
  event.preventDefault();
  const frame = stage.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.clientX - frame.left, event.clientY - frame.top);
}, { passive: false });

// The picture

function open(id) {
  if (id === group) return;
  group = id;
  canvas.innerHTML = pictures[items[id].picture];
  const svg = canvas.firstChild, { width, height } = svg.viewBox.baseVal;
  Object.assign(view, { width, height });
  Object.assign(svg.style, { width: `${width}px`, height: `${height}px` });
  svg.querySelectorAll("title").forEach((title) => title.remove());
  const head = { id: "back", viewBox: "0 0 10 10", refX: 1, refY: 5, markerWidth: 4, markerHeight: 4, orient: "auto" };
  svg.append(makeSvg("marker", head, makeSvg("path", { d: "M10 0 0 5 10 10z" })));
  cards = new Map(items[id].cards.map((each, position) => [each, svg.getElementById(`c${position}`)]));
  for (const [each, card] of cards) {
    const attributes = { tabindex: 0, role: "button", "aria-label": items[each].label };
    for (const name in attributes) card.setAttribute(name, attributes[name]);
    card.append(makeSvg("title", {}, items[each].label + (canOpen(each) ? "\nDouble-click to open" : "")));
    card.onclick = () => dragged < 5 && select(each);
    card.ondblclick = () => enter(each);
    card.addEventListener("keyup", (event) => event.key === "Tab" && reveal(each));
    card.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      event.key === "Enter" && canOpen(each) ? enter(each) : select(each);
    };
  }
  const name = (each) => items[each].label.replace(`${items[items[each].parent]?.label.split(": ")[0]}.`, "");
  byId("path").replaceChildren(...pathTo(id).flatMap((each) => ["›", button(name(each), () => leaveTo(each))]).slice(1));
  refit();
}
// Opens a module, or goes to the picture that a neighbour comes from.
function enter(id) {
  if (!canOpen(id)) return find(id);
  open(id);
  select(null);
}
function leaveTo(id) {
  const from = group;
  open(id);
  select(null);
  reveal(cardFor(from));
  cards.get(cardFor(from))?.focus({ preventScroll: true });
}
function find(id) {
  open(items[id].parent);
  if (view.isOverview) fit(READABLE);
  reveal(id);
  select(id);
  cards.get(id).focus({ preventScroll: true });
}
function paint() {
  const step = steps[at], active = cardFor(step.item);
  for (const [id, card] of cards) {
    const { slots, value, grads } = items[id], texts = [...card.querySelectorAll("text")];
    const shown = [value[0] <= at ? value : null, grads.findLast(([since]) => since <= at)];
    for (let slot = 0; slot < slots; slot++) {
      const text = texts.at(2 * (slot - slots) + 1);
      text.textContent = shown[slot]?.[1] ?? "·";
      text.classList.toggle("changed", at > 0 && shown[slot]?.[0] === at);
    }
    card.classList.toggle("waiting", !shown[0] && at > 0);
    card.classList.toggle("active", id === active);
    card.classList.toggle("selected", id === selected);
  }
  const lit = new Set([...step.sources, ...step.flows.map((flow) => flow.target)].map(cardFor));
  items[group].arrows.forEach(([source, target], position) => {
    byId(`a${position}`).classList.toggle("active", target === active && lit.has(source));
  });
}

// The panels

function select(id) {
  selected = id;
  details.hidden = id === null;
  paint();
  if (id === null) return;
  const box = cards.get(id).getBoundingClientRect();
  details.classList.toggle("left", box.right > innerWidth - 390 && box.left + box.right > innerWidth); // clear of the card
  const turn = (phase) => steps.findLastIndex((step) => step.phase === phase && step.item === id);
  const jumps = ["forward", "backward"].filter((phase) => turn(phase) >= 0);
  details.replaceChildren(
    Object.assign(button("×", () => select(null), "close"), { ariaLabel: "Close" }),
    make("h2", "", items[id].label),
    make("dl", "", ...items[id].facts.flatMap(([name, text]) => [make("dt", "", name), make("dd", "", text)])),
    make("div", "actions", canOpen(id) && button("Open", () => enter(id)),
      ...jumps.map((phase) => button(`Its ${phase} step`, () => go(turn(phase))))),
  );
}
const isLong = (rule) => rule.includes("\n");
function showFlow(flow) {
  const rule = rules[flow.rule], code = isLong(rule) ? `${/def (\w+)/.exec(rule)?.[1] ?? ""}, below` : make("code", "", rule);
  const ruleLine = rule && make("div", "rule", "rule ", code, flow.where && ` where ${flow.where}`);
  const factor = (place, name) => make("span", "", flow.factors[place], make("small", "", name));
  const amount = flow.factors.length
    ? make("div", "product", factor(0, "upstream"), " × ", factor(1, "local derivative"), " = ", factor(2, "contribution"))
    : make("p", "sent", flow.amount);
  const sum = flow.total && make("p", "sum", `Paths meet, so they add up: ${flow.total}`);
  return make("div", "flow", make("h3", "", flow.heading), ruleLine, amount, sum);
}
function go(to) {
  at = Math.min(Math.max(to, 0), steps.length - 1);
  const step = steps[at], more = step.flows.length - MOST_FLOWS;
  const hint = "Press Next or → to step through both passes. Click a card for its details. Drag to pan, scroll to zoom."
    + (canOpen(1) ? " Double-click a purple box to open it, and press Esc to close it." : "");
  document.body.className = step.phase;
  byId("step").replaceChildren(make("div", "",
    step.item !== null && make("span", "phase", step.phase), make("h2", "", step.title), make("p", "lead", step.text),
    at === 0 && make("p", "hint", hint),
    make("div", "flows", ...step.flows.slice(0, MOST_FLOWS).map(showFlow), more > 0 && `and ${more} more`),
    ...[...new Set(step.flows.map((flow) => rules[flow.rule]))].filter(isLong).map((rule) => make("pre", "", rule)),
  ));
  slider.value = at;
  slider.ariaValueText = `${step.phase}: ${step.title}`;
  byId("count").textContent = `${at} / ${steps.length - 1}`;
  byId("previous").ariaDisabled = at === 0;
  byId("next").ariaDisabled = at === steps.length - 1;
  if (byId("follow").checked || group === null) open(step.item === null ? ROOT : items[step.item].parent);
  if (byId("follow").checked && view.isOverview) refit();
  paint();
  const neighbours = [...step.sources, ...step.flows.map((flow) => flow.target)].slice(0, 4);
  if (byId("follow").checked) reveal(...[...neighbours, step.item].map(cardFor));
}

// Searching, buttons and keys

search.oninput = search.onfocus = () => {
  const words = search.value.trim().toLowerCase();
  const matches = (id) => id !== ROOT && `${items[id].label} ${items[id].layer}`.toLowerCase().includes(words);
  const ids = words ? [...items.keys()].filter(matches) : [];
  found.hidden = !words;
  found.replaceChildren(...ids.slice(0, MOST_FOUND).map((id) => {
    const result = button(items[id].label, () => { found.hidden = true; find(id); });
    result.append(make("small", "", items[id].layer || `in ${items[items[id].parent].label}`));
    return result;
  }));
  if (!ids.length || ids.length > MOST_FOUND) found.append(make("small", "", `${ids.length || "No"} matches`));
};
byId("finder").onkeydown = (event) => {
  const choices = [search, ...found.querySelectorAll("button")], move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  event.stopPropagation();
  if (move) choices[choices.indexOf(event.target) + move]?.focus();
  else if (event.key === "Enter" && event.target === search) choices[1]?.click();
  else if (event.key === "Escape") { found.hidden = true; event.target.blur(); }
  else return;
  event.preventDefault();
};
onclick = (event) => { if (!byId("finder").contains(event.target)) found.hidden = true; };
const keys = {
  ArrowRight: () => go(at + 1), ArrowLeft: () => go(at - 1), Home: () => go(0), End: () => go(Infinity),
  f: () => go(1), b: () => firstBackward >= 0 && go(firstBackward), "/": () => search.focus(),
  "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: () => fit(),
  Escape: () => (selected !== null ? select(null) : group !== ROOT && leaveTo(items[group].parent)),
};
const pans = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.shiftKey && event.key in pans) {
    view.x += pans[event.key][0];
    view.y += pans[event.key][1];
    place();
  } else if (event.key in keys) keys[event.key]();
  else return;
  event.preventDefault();
};
const buttons = { next: "ArrowRight", previous: "ArrowLeft", forward: "f", backward: "b", "zoom-in": "+", "zoom-out": "-", fit: 0 };
for (const id in buttons) byId(id).onclick = keys[buttons[id]];
slider.max = steps.length - 1;
slider.oninput = () => go(slider.valueAsNumber);
byId("backward").hidden = firstBackward < 0;
byId("forward").style.flexGrow = firstBackward < 0 ? 1 : firstBackward - 0.5;
byId("backward").style.flexGrow = steps.length - firstBackward - 0.5;
byId("notices").append(...notices.map((text) => make("p", "", text)));
go(0);
new ResizeObserver(() => { refit(); reveal(cardFor(steps[at].item)); }).observe(stage);
