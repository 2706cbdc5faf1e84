"use strict";
const $ = (selector) => document.querySelector(selector);

// See labelling.cpp. Names reach the page only as text, never as markup.
const given = JSON.parse($("#images").dataset.given);
const pictures = [...$("#images").children];
const items = given.images;
const screenful = 24;
const mostZoom = 16;
const mostUndone = 500;

// What outlives the page. An answer is a class's name, or null for an image that has none. It is kept
// under the rest of its row in the table, so a page with another selection still has it.
let work = { answers: {}, classes: [], place: 0, history: [] };
let zoom = 1;
let grid = null; // or the images on the screen, those that are ticked, and the place of the cursor

const rowOf = (image) => JSON.stringify([items[image].before, items[image].after]);
const answerOf = (image) => work.answers[rowOf(image)];
const isOpen = (image) => answerOf(image) === undefined;
const labelOf = (image) => (isOpen(image) ? items[image].label : answerOf(image));
const givenClass = (name) => given.classes.find((own) => own.name === name);
const classes = () => [...new Set([...given.classes.map((own) => own.name), ...work.classes])];

// By row: all that the table gets besides the earlier labels that were not doubted.
const ownLabels = () => ({
  ...Object.fromEntries(items.map((item, image) => [rowOf(image), item.label ?? undefined])),
  ...Object.fromEntries(Object.entries(work.answers).filter(([, name]) => name !== undefined)),
});

function warn(text) {
  $("#problem").textContent = text;
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    warn("This browser cannot keep your work. Download it before you leave or reload the page.");
  }
}

function load() {
  withStorage((storage) => (work = JSON.parse(storage.getItem(given.key)) ?? work));
  work.place %= items.length;
}

function save() {
  withStorage((storage) => storage.setItem(given.key, JSON.stringify(work)));
  draw();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Labelling

function moveTo(image) {
  work.place = (image + items.length) % items.length;
  zoom = 1;
  if (grid) grid = gridAround(work.place);
  save();
}

// Gives each of `images` the answer `of(image)`, as one step to undo, and goes on to an open one.
function answer(images, of) {
  if (images.length === 0) return;
  const before = images.map((image) => [rowOf(image), ...(isOpen(image) ? [] : [answerOf(image)])]);
  work.history = [...work.history.slice(-mostUndone), { place: work.place, before }];
  for (const image of images) work.answers[rowOf(image)] = of(image);
  const ahead = items.findIndex((_, step) => isOpen((work.place + step) % items.length));
  warn("");
  moveTo(work.place + Math.max(ahead, 0));
}

const chosen = () => (grid ? [...grid.ticked] : [work.place]);
const label = (name) => answer(chosen(), () => name);
const suggested = () => chosen().filter((image) => items[image].suggestion !== null);
const accept = () => answer(suggested(), (image) => items[image].suggestion);
const skip = () => answer(chosen(), labelOf);
const clear = () => answer(chosen(), (image) => (items[image].label === null ? undefined : null));

function undo() {
  const step = work.history.pop();
  if (!step) return;
  for (const [row, earlier] of step.before) work.answers[row] = earlier;
  // A class that was mistyped goes too.
  if (!Object.values(work.answers).includes(work.classes.at(-1))) work.classes.pop();
  moveTo(step.place);
}

// `fit` takes names that differ only in case or spaces for one class, and some for no label.
function labelAsTyped(text) {
  const key = (name) => {
    const plain = name.normalize();
    return [...plain].length === 1 ? plain : plain.toLowerCase().replace(/[ \t_]+/g, " ").trim();
  };
  const typed = text.trim().toWellFormed();
  if (given.missing.includes(typed.toLowerCase())) {
    if (typed) warn(`A table reads "${typed}" as no label. Choose another name, or skip the image.`);
    return;
  }
  if (new Blob([typed]).size > given.longest) return warn("That name is too long.");
  const known = classes().find((name) => key(name) === key(typed));
  if (known === undefined) work.classes.push(typed);
  label(known ?? typed);
  save();
}

// The grid

// With a suggestion, only images that share it are shown, and they start out ticked.
function gridAround(first) {
  const suggestion = items[first].suggestion;
  const isAlike = (image) =>
    isOpen(image) && items[image].label === null && items[image].suggestion === suggestion;
  const images = [first, ...items[first].similar.filter(isAlike)].slice(0, screenful);
  return { images, ticked: new Set(suggestion === null ? [first] : images), cursor: 0 };
}

const columns = () => Math.ceil(Math.sqrt(1.5 * (grid?.images.length ?? 0)));

function toggleGrid() {
  grid = grid ? null : gridAround(work.place);
  draw();
}

function tick(place) {
  grid.cursor = place;
  if (!grid.ticked.delete(grid.images[place])) grid.ticked.add(grid.images[place]);
  draw();
}

function tickAll() {
  grid.ticked = new Set(grid.ticked.size < grid.images.length ? grid.images : []);
  draw();
}

function step(images, cells) {
  if (!grid) return moveTo(work.place + images);
  grid.cursor = Math.min(Math.max(grid.cursor + cells, 0), grid.images.length - 1);
  draw();
}

// The table

// As the program writes a field: a spreadsheet must not take it for a formula.
function field(text) {
  const isNumber = /^[-+][0-9.,]*([eE][-+]?[0-9]+)?$/.test(text);
  const guarded = isNumber ? text : text.replace(/(?<=^|[;\t\r\n])(?=[ \t\r\n"']*[=+\-@])/g, "'");
  return encodeURIComponent(`"${guarded.replaceAll('"', '""')}"`);
}

// A browser would save a second labels.csv under another name, and `fit` would get the first.
function tableName() {
  const earlier = given.classes.reduce((sum, own) => sum + own.count, 0);
  return `labels-${earlier + Object.values(ownLabels()).filter(Boolean).length}.csv`;
}

// It is put together percent-encoded, since a file's name can be any bytes.
function download() {
  const fieldOf = (name) => (name === null ? given.undecided : givenClass(name)?.field ?? field(name));
  const rows = Object.entries(ownLabels()).filter(([, name]) => name !== undefined)
    .map(([row, name]) => `${JSON.parse(row).join(fieldOf(name))}\n`);
  const bytes = (given.table + rows.join("")).replace(/%(..)/g, (_, code) =>
    String.fromCharCode(parseInt(code, 16)));
  const file = new Blob([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: tableName() }).click();
}

// Drawing

function sizePicture() {
  const picture = $("#viewer img");
  const frame = $("#viewer").getBoundingClientRect();
  const fit = Math.min(frame.width / picture.naturalWidth, frame.height / picture.naturalHeight);
  picture.style.width = `${Math.floor(picture.naturalWidth * fit * zoom)}px`;
  picture.style.height = `${Math.floor(picture.naturalHeight * fit * zoom)}px`;
}

// What is under the pointer, or else in the middle, stays there.
function zoomTo(wanted, pointer) {
  const frame = $("#viewer").getBoundingClientRect();
  const x = pointer?.clientX ?? frame.x + frame.width / 2;
  const y = pointer?.clientY ?? frame.y + frame.height / 2;
  const before = $("#viewer img").getBoundingClientRect();
  zoom = Math.min(Math.max(wanted, 1), mostZoom);
  sizePicture();
  const after = $("#viewer img").getBoundingClientRect();
  $("#viewer").scrollBy(after.x + ((x - before.x) / before.width) * after.width - x,
                        after.y + ((y - before.y) / before.height) * after.height - y);
}

function captionOf(image) {
  const item = items[image];
  const facts = [`${image + 1} of ${items.length}`, pictures[image].alt];
  if (labelOf(image) !== null) facts.push(`labelled ${labelOf(image)}`);
  if (answerOf(image) === null) facts.push("skipped");
  if (item.label !== null && isOpen(image)) facts.push("please check this label");
  if (item.suggestion !== null) facts.push(`suggested: ${item.suggestion}`);
  if (grid) facts.unshift(`${grid.ticked.size} of ${grid.images.length} ticked`);
  return facts.join(" · ");
}

function drawClasses(current) {
  const labels = Object.values(ownLabels());
  $("#classes").replaceChildren(...classes().map((name, number) => {
    const count = (givenClass(name)?.count ?? 0) + labels.filter((own) => own === name).length;
    const button = element("button", { onclick: () => label(name) },
      element("kbd", {}, number < 10 ? String((number + 1) % 10) : ""), element("bdi", {}, name),
      element("small", {}, String(count)));
    button.classList.toggle("chosen", !grid && labelOf(current) === name);
    button.classList.toggle("suggested", items[current].suggestion === name);
    return button;
  }));
  $("#names").replaceChildren(...classes().map((value) => element("option", { value })));
}

function drawGrid() {
  $("#grid").style.gridTemplateColumns = `repeat(${columns()}, minmax(0, 1fr))`;
  $("#grid").replaceChildren(...grid.images.map((image, place) => element("button", {
    className: place === grid.cursor ? "current" : "",
    ariaPressed: String(grid.ticked.has(image)),
    title: pictures[image].alt,
    onclick: () => tick(place),
  }, pictures[image].cloneNode())));
}

function draw() {
  const current = grid ? grid.images[grid.cursor] : work.place;
  const answers = items.map((_, image) => answerOf(image)).filter((own) => own !== undefined);
  const skipped = answers.filter((own) => own === null).length;
  $("progress").value = answers.length / items.length;
  $("#status").textContent = `${answers.length - skipped} labelled, ${skipped} skipped, ` +
    (answers.length < items.length ? `${items.length - answers.length} to go` : "all done");
  $("#caption").textContent = captionOf(current);
  for (const place of document.querySelectorAll(".table")) place.textContent = tableName();
  $("#accept").hidden = suggested().length === 0;
  $("#skip kbd").textContent = grid ? "S" : "Space";
  $("#similar").lastChild.data = grid ? "Show one image" : "Show similar images";
  $("#viewer").hidden = $("#keys-one").hidden = grid !== null;
  $("#grid").hidden = $("#keys-grid").hidden = grid === null;
  drawClasses(current);
  if (grid) return drawGrid();
  Object.assign($("#viewer img"), { src: pictures[current].src, alt: pictures[current].alt });
  sizePicture();
}

// Input

const keys = {
  arrowleft: () => step(-1, -1),
  arrowright: () => step(1, 1),
  arrowup: () => step(-1, -columns()),
  arrowdown: () => step(1, columns()),
  enter: accept,
  " ": () => (grid ? tick(grid.cursor) : skip()),
  s: skip,
  delete: clear,
  backspace: undo,
  u: undo,
  g: toggleGrid,
  a: () => grid && tickAll(),
  n: () => $("input").focus(),
  d: download,
  "+": () => zoomTo(zoom * 2),
  "=": () => zoomTo(zoom * 2),
  "-": () => zoomTo(zoom / 2),
  escape: () => (grid ? toggleGrid() : zoomTo(1)),
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.target === $("input")) return void (key === "escape" && event.target.blur());
  let action = keys[key];
  // A button that was reached with Tab keeps its own keys.
  if ((key === "enter" || key === " ") && event.target.matches("button")) return;
  const name = /^\d$/.test(key) ? classes()[(Number(key) + 9) % 10] : undefined;
  if (name !== undefined) action = () => label(name);
  if (event.ctrlKey || event.metaKey || event.altKey) action = { z: undo, s: download }[key];
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not label images that nobody has seen.
  if (!event.repeat || key.startsWith("arrow")) action();
};

$("form").onsubmit = (event) => {
  event.preventDefault();
  labelAsTyped($("input").value);
  $("input").value = "";
  $("input").blur();
};

for (const [id, action] of Object.entries({ accept, skip, undo, similar: toggleGrid, download }))
  $(`#${id}`).onclick = action;
document.onclick = (event) => event.detail > 0 && event.target.closest("button")?.blur();
$("#viewer img").onload = onresize = sizePicture;
$("#viewer img").onclick = (event) => zoomTo(zoom < mostZoom ? zoom * 4 : 1, event);
$("#viewer").addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomTo(zoom * 2 ** (-event.deltaY / 300), event);
}, { passive: false });
// The same page may be open in another tab.
onstorage = () => {
  load();
  draw();
};

load();
draw();
