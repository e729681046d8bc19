// Moves a histogram's cut. The server does the counting.
const chart = document.querySelector("#chart");
const form = document.querySelector("#cut");
const effect = document.querySelector("#effect");
const [edges, now, isWhole] = ["edges", "now", "whole"].map((name) => JSON.parse(chart.dataset[name]));
const isMin = chart.dataset.side === "min";
const bars = edges.length - 1;
// A bar of whole numbers begins at its number, so the greatest that is kept ends one further on.
const shift = isWhole && !isMin ? 1 : 0;
const clamp = (share) => Math.min(Math.max(share, 0), 1);

function placeOf(bound) {
  const value = bound + shift;
  const bar = Math.min(Math.max(edges.findLastIndex((edge) => edge <= value), 0), bars - 1);
  return clamp((bar + (value - edges[bar]) / (edges[bar + 1] - edges[bar])) / bars);
}

function boundAt(place) {
  const bar = Math.min(Math.floor(place * bars), bars - 1);
  const width = edges[bar + 1] - edges[bar];
  const value = edges[bar] + (place * bars - bar) * width;
  if (isWhole) return Math.round(value) - shift;
  return Number(value.toFixed(Math.min(Math.max(Math.ceil(-Math.log10(width / 4)), 0), 100)));
}

function draw() {
  const shade = chart.querySelector(".cut");
  const place = placeOf(form.bound.valueAsNumber);
  shade.hidden = form.bound.value === "";
  shade.style.width = `${100 * (isMin ? place : 1 - place)}%`;
}

const chosen = () => `${new URLSearchParams(new FormData(form))}`;

// One request at a time, and always one more for where the cut came to rest.
async function count() {
  if (effect.ariaBusy === "true") return;
  effect.ariaBusy = "true";
  try {
    for (let asked; asked !== chosen(); ) {
      asked = chosen();
      const response = await fetch(`effect?${asked}`);
      const page = new DOMParser().parseFromString(await response.text(), "text/html").body;
      effect.replaceChildren(...(page.querySelector("main") ?? page).childNodes);
    }
    history.replaceState(null, "", `?${chosen()}`);
  } catch {
    effect.textContent = "The server has stopped. Run `tokenkiln explore` again.";
  } finally {
    effect.ariaBusy = "false";
  }
}

function moved() {
  draw();
  count();
}

function drag(event) {
  if (!chart.hasPointerCapture(event.pointerId)) return;
  const box = chart.getBoundingClientRect();
  form.bound.value = boundAt(clamp((event.clientX - box.left) / box.width));
  moved();
}

chart.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  chart.setPointerCapture(event.pointerId);
  drag(event);
});
chart.addEventListener("pointermove", drag);
form.addEventListener("input", moved);
if (now !== null) {
  const line = chart.querySelector(".now");
  line.hidden = false;
  line.style.left = `${100 * placeOf(now)}%`;
}
draw();
