// The page's data, and what all its parts are made with.

const data = JSON.parse(document.getElementById("data").textContent);
const INK = "#1d2330", ALERT = "#b34700";
const isComparison = data.versions.length > 1;
/** The steps of the longest version, which the time axis spans. */
const length = Math.max(...data.versions.map(version => version.steps.length));
data.versions.forEach((version, place) => Object.assign(version, place ? { name: "Changed", colour: "#c2255c" } : { name: "Original", colour: "#0072b2" }));

/** Text goes in as text nodes, never as markup. */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const percent = share => `${100 * share}%`;

/** A number to three significant digits, whatever its units. */
function rounded(value) {
  if (value && Math.abs(value) < 0.001) return value.toExponential(1);
  return `${Number(value.toPrecision(Math.abs(value) < 1000 ? 3 : 4))}`;
}

/** The latest step up to `time` that `byStep` has. A long episode has images for only some. */
function latest(byStep, time) {
  while (!(time in byStep)) time -= 1;
  return time;
}
