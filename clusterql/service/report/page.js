// Draws each chart at the width of its place, once that is visible, and again when the width changes.

const tip = document.body.appendChild(Object.assign(document.createElement("div"), { id: "tip", hidden: true }));
const options = { mode: "vega-lite", renderer: "svg", actions: false, defaultStyle: false, tooltip: showTip };
const finalizers = new Map();

// Tooltips hold users' text, so they are set as text and never as HTML.
function showTip(handler, event, item, text) {
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const below = event.clientY + 14;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below + tip.offsetHeight > innerHeight ? event.clientY - tip.offsetHeight - 10 : below}px`;
}

// A chart's usermeta may give its height as a share of its width, and the most that this may come to.
async function draw(place) {
  const room = place.clientWidth;
  if (!room || Number(place.dataset.drawn) === room) return;
  const spec = JSON.parse(place.nextElementSibling.textContent);
  const { aspect, tallest } = spec.usermeta ?? {};
  spec.width = aspect ? Math.min(room, Math.max(60, tallest / aspect)) : room;
  if (aspect) spec.height = Math.max(20, Math.min(tallest, spec.width * aspect));
  const chart = await vegaEmbed(place, spec, options);
  finalizers.get(place)?.();
  finalizers.set(place, chart.finalize);
  place.dataset.drawn = room;
}

// One at a time, with a pause in which the page can paint.
let queue = Promise.resolve();
const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    queue = queue.then(() => new Promise(pause => setTimeout(pause))).then(() => draw(target)).catch(console.error);
  }
});
document.querySelectorAll(".chart").forEach((place) => resized.observe(place));

const tabs = [...document.querySelectorAll("nav button")];
function choose(chosen) {
  tabs.forEach((tab, place) => tab.setAttribute("aria-pressed", place === chosen));
  document.querySelectorAll("article").forEach((part, place) => (part.hidden = place !== chosen));
}
tabs.forEach((tab, place) => tab.addEventListener("click", () => choose(place)));
choose(0);

for (const more of document.querySelectorAll(".more")) {
  more.addEventListener("click", () => {
    more.previousElementSibling.querySelectorAll("tr").forEach((row) => (row.hidden = false));
    more.remove();
  });
}

// In a notebook the page stands in a frame, which it keeps as tall as itself.
if (frameElement) {
  document.body.classList.add("framed");
  const fit = () => (frameElement.style.height = `${document.body.offsetHeight + 2}px`);
  new ResizeObserver(() => setTimeout(fit)).observe(document.body);
}
