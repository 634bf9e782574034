// The pictures of one step: cameras, slots, and the forecast beside what happened.

const data = JSON.parse(document.getElementById("data").textContent);
const [height, width] = data.size;
const SIDE = 512;
const zoom = SIDE / width;
// Okabe and Ito's colours. Each is also given as a name or a number.
const COLOURS = ["#e69f00", "#56b4e9", "#009e73", "#f0e442", "#5a9fd4", "#ee8a3c", "#cc79a7", "#b3b3b3"];
const INK = "#1d2330";

const images = await Promise.all(data.images.map(src => new Promise(done => {
  const image = Object.assign(new Image(), { src, onload: () => done(image) });
})));

/** Text goes in as text nodes, never as markup. */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** Each slot's area and outline in pixels of the scene camera, and its centre. */
function shapesOf(decision) {
  if (decision.shapes) return decision.shapes;
  const labels = decision.runs.flatMap(([slot, length]) => Array(length).fill(slot));
  const at = (x, y) => (x < 0 || x >= width ? -1 : labels[y * width + x]);
  const shapes = (decision.shapes = new Map());
  labels.forEach((slot, pixel) => {
    if (slot < 0) return;
    if (!shapes.has(slot)) shapes.set(slot, { area: new Path2D(), outline: new Path2D(), x: 0, y: 0, size: 0 });
    const shape = shapes.get(slot), x = pixel % width, y = Math.floor(pixel / width);
    shape.area.rect(x, y, 1, 1);
    shape.size += 1;
    shape.x += (x + 0.5 - shape.x) / shape.size;
    shape.y += (y + 0.5 - shape.y) / shape.size;
    for (const side of [0, 1]) {
      if (at(x - 1 + 2 * side, y) !== slot) { shape.outline.moveTo(x + side, y); shape.outline.lineTo(x + side, y + 1); }
      if (at(x, y - 1 + 2 * side) !== slot) { shape.outline.moveTo(x, y + side); shape.outline.lineTo(x + 1, y + side); }
    }
  });
  return shapes;
}

/** A captioned canvas. `paint` draws in pixels of the scene camera, and returns the caption. */
function view(name, aspect, paint) {
  const canvas = Object.assign(element("canvas", name), { width: SIDE, height: Math.round(SIDE * aspect) });
  const caption = element("figcaption", ""), pen = canvas.getContext("2d");
  const show = time => {
    pen.reset();
    pen.fillStyle = "#eef0f4";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.scale(zoom, zoom);
    pen.lineCap = "square";
    canvas.ariaLabel = caption.textContent = paint(pen, time);
  };
  return { node: element("figure", "", canvas, caption), show };
}

function drawImage(pen, image) {
  pen.drawImage(image, 0, 0, width, (width * image.height) / image.width);
}

function stroke(pen, path, colour, thickness) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: thickness / zoom });
  pen.stroke(path);
}

function drawThrough(pen, area, image) {
  pen.save();
  pen.clip(area);
  drawImage(pen, image);
  pen.restore();
}

function drawNumber(pen, slot, shape, chosen) {
  const y = shape.y - Math.sqrt(shape.size) / 2 - 12 / zoom;
  Object.assign(pen, { font: `${chosen ? 700 : 400} ${(chosen ? 30 : 23) / zoom}px system-ui`, textAlign: "center" });
  Object.assign(pen, { strokeStyle: "white", lineWidth: 5 / zoom, lineJoin: "round", fillStyle: INK });
  pen.strokeText(slot, shape.x, Math.max(y, 24 / zoom));
  pen.fillText(slot, shape.x, Math.max(y, 24 / zoom));
}

function viewsOf(version) {
  const image = (time, camera = data.sceneCamera) => images[version.frames[time][camera]];
  const cameras = Object.keys(version.frames[0]).map(camera =>
    view("camera", image(0, camera).height / image(0, camera).width, (pen, time) => {
      drawImage(pen, image(time, camera));
      const used = camera === data.sceneCamera || data.wholeViews.includes(camera);
      return `Camera “${camera}”${used ? "" : ", not used by this policy"}`;
    }));
  if (!version.decisions[0].runs) return cameras;

  /** Paints from the decision that produced the step's action. */
  const decisionView = (name, paint) => view(name, height / width, (pen, time) => {
    const step = version.steps[time], decision = version.decisions[step.planned_at];
    return paint(pen, step, decision, shapesOf(decision));
  });
  const forecastView = (name, before, paint, caption) => decisionView(name, (pen, step, decision, shapes) => {
    if (!decision.ahead) return "The episode ends here";
    const then = step.planned_at + decision.ahead;
    before(pen, then);
    for (const [slot, shape] of shapes) {
      pen.save();
      pen.translate(...decision.shifts[slot]);
      paint(pen, shape, step);
      pen.restore();
    }
    return caption(step.planned_at, then);
  });
  return [
    ...cameras,
    decisionView("slots", (pen, step, _, shapes) => {
      pen.globalAlpha = 0.25;
      drawImage(pen, image(step.planned_at));
      pen.globalAlpha = 1;
      for (const [slot, shape] of shapes) {
        const chosen = step.slots.includes(slot);
        if (chosen) drawThrough(pen, shape.area, image(step.planned_at));
        stroke(pen, shape.outline, chosen ? INK : "#7d8699", chosen ? 5 : 1.5);
      }
      for (const [slot, shape] of shapes) drawNumber(pen, slot, shape, step.slots.includes(slot));
      return `Slots at step ${step.planned_at}; the chosen are bold`;
    }),
    forecastView("forecast", () => {}, (pen, shape, step) => {
      drawThrough(pen, shape.area, image(step.planned_at));
      stroke(pen, shape.outline, INK, 1.5);
    }, (now, then) => `Forecast at step ${now} for step ${then}`),
    forecastView("happened", (pen, then) => drawImage(pen, image(then)), (pen, shape) => {
      stroke(pen, shape.outline, "white", 4);
      stroke(pen, shape.outline, INK, 1.5);
    }, (_, then) => `Step ${then} as it happened; the forecast is outlined`),
  ];
}
