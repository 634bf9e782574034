// The pictures of one step: cameras, slots, and the forecast beside what happened.

const data = JSON.parse(document.getElementById("data").textContent);
const SIDE = 512;
// Okabe and Ito's colours. Each is also given as a name or a number.
const COLOURS = ["#e69f00", "#56b4e9", "#009e73", "#f0e442", "#5a9fd4", "#ee8a3c", "#cc79a7", "#b3b3b3"];
const INK = "#1d2330", ALERT = "#b34700";

const images = await Promise.all(data.images.map(src => new Promise(done => {
  const image = Object.assign(new Image(), { src, onload: () => done(image) });
})));

/** Text goes in as text nodes, never as markup. */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** A number to three significant digits, whatever its units. */
const rounded = value => `${Number(value.toPrecision(Math.abs(value) < 1000 ? 3 : 4))}`;

/** The latest step up to `time` that `byStep` has. A long episode has images for only some. */
function latest(byStep, time) {
  while (!(time in byStep)) time -= 1;
  return time;
}

/** A slot's number, and its name if it has one at that step. */
function slotLabel(step, slot) {
  return step.slot_names[slot] ? `${slot} (${step.slot_names[slot]})` : `${slot}`;
}

/** Each slot's area and outline in pixels of its camera, and its centre. */
function shapesOf(runs, width) {
  if (runs.shapes) return runs.shapes;
  const labels = runs.flatMap(([slot, length]) => Array(length).fill(slot));
  const at = (x, y) => (x < 0 || x >= width ? -1 : labels[y * width + x]);
  const shapes = (runs.shapes = new Map());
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

/** A captioned canvas. `paint` draws in pixels of an image of that size, and returns the caption. */
function view(name, [height, width], paint) {
  const zoom = SIDE / width;
  const canvas = Object.assign(element("canvas", name), { width: SIDE, height: Math.round(zoom * height) });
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

const zoomOf = pen => pen.getTransform().a;

function drawImage(pen, image) {
  pen.drawImage(image, 0, 0, pen.canvas.width / zoomOf(pen), pen.canvas.height / zoomOf(pen));
}

function stroke(pen, path, colour, thickness) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: thickness / zoomOf(pen) });
  pen.stroke(path);
}

function drawThrough(pen, area, image) {
  pen.save();
  pen.clip(area);
  drawImage(pen, image);
  pen.restore();
}

function drawLabel(pen, text, shape, chosen) {
  const zoom = zoomOf(pen), width = SIDE / zoom;
  Object.assign(pen, { font: `${chosen ? 700 : 400} ${(chosen ? 28 : 21) / zoom}px system-ui`, textAlign: "center" });
  Object.assign(pen, { strokeStyle: "white", lineWidth: 5 / zoom, lineJoin: "round", fillStyle: INK });
  const half = Math.min(pen.measureText(text).width, width) / 2;
  const x = Math.max(half, Math.min(shape.x, width - half));
  const y = Math.max(shape.y - Math.sqrt(shape.size) / 2 - 12 / zoom, 24 / zoom);
  pen.strokeText(text, x, y, width);
  pen.fillText(text, x, y, width);
}

function cameraView(version, camera) {
  const image = time => images[version.frames[time][camera]];
  const used = data.denseCameras.includes(camera) || data.slotCameras.some(({ name }) => name === camera);
  return view("camera", [image(0).height, image(0).width], (pen, time) => {
    const shown = latest(version.frames, time);
    drawImage(pen, image(shown));
    return `Camera “${camera}”${shown < time ? ` at step ${shown}` : ""}${used ? "" : ", not used by this policy"}`;
  });
}

/** The slots, the forecast and what happened, for the slot camera at `place`. */
function slotViews(version, { name: camera, size }, place) {
  const image = time => images[version.frames[time][camera]];
  /** Paints from the decision that produced the step's action. */
  const decisionView = (name, paint) => view(name, size, (pen, time) => {
    const decision = version.decisions[latest(version.decisions, version.steps[time].planned_at)];
    return paint(pen, version.steps[decision.takeover], decision, shapesOf(decision.runs[place], size[1]));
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
    decisionView("slots", (pen, step, _, shapes) => {
      pen.globalAlpha = 0.25;
      drawImage(pen, image(step.planned_at));
      pen.globalAlpha = 1;
      for (const [slot, shape] of shapes) {
        const chosen = step.slots.includes(slot);
        if (chosen) drawThrough(pen, shape.area, image(step.planned_at));
        stroke(pen, shape.outline, chosen ? INK : "#7d8699", chosen ? 5 : 1.5);
      }
      // The chosen come last, so that no other label covers theirs.
      for (const chosen of [false, true]) {
        for (const [slot, shape] of shapes) {
          if (step.slots.includes(slot) === chosen) drawLabel(pen, slotLabel(step, slot), shape, chosen);
        }
      }
      return `Slots of “${camera}” at step ${step.planned_at}; the chosen are bold`;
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

/** Each slot camera with its slots, then the other cameras. */
function viewsOf(version) {
  const others = Object.keys(version.frames[0]).filter(camera => !data.slotCameras.some(({ name }) => name === camera));
  return [
    ...data.slotCameras.flatMap((camera, place) => [cameraView(version, camera.name), ...slotViews(version, camera, place)]),
    ...others.map(camera => cameraView(version, camera)),
  ];
}
