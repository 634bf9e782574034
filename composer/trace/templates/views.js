// The pictures of one step: cameras, slots, and the forecast beside what happened.

const SIDE = 512;

const images = await Promise.all(data.images.map(src => new Promise(done => {
  const image = Object.assign(new Image(), { src, onload: () => done(image) });
})));

/** Each slot's area and outline in pixels of its camera. */
function shapesOf(runs, width) {
  if (runs.shapes) return runs.shapes;
  const labels = runs.flatMap(([slot, length]) => Array(length).fill(slot));
  const at = (x, y) => (x < 0 || x >= width ? -1 : labels[y * width + x]);
  const shapes = (runs.shapes = new Map());
  labels.forEach((slot, pixel) => {
    if (slot < 0) return;
    if (!shapes.has(slot)) shapes.set(slot, { area: new Path2D(), outline: new Path2D() });
    const shape = shapes.get(slot), x = pixel % width, y = Math.floor(pixel / width);
    shape.area.rect(x, y, 1, 1);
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
  const node = element("figure", "", canvas, caption);
  node.style.setProperty("--aspect", width / height);
  return { node, show };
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

/** Puts a view's canvas between two margins, with a line from each label there to its object. */
function withCallouts({ node, show }, version, place) {
  const canvas = node.firstChild, lines = svg("svg", {}), labels = element("div", "labels");
  node.classList.add("called-out");
  node.prepend(element("div", "stage", canvas, lines, labels));
  const label = time => {
    const decision = decisionAt(version, time), step = version.steps[decision.takeover];
    lines.replaceChildren();
    labels.replaceChildren();
    for (const [slot, [x, y], [side, level], room] of decision.callouts[place]) {
      const kind = step.slots.includes(slot) ? "chosen" : "", title = step.slot_labels[slot];
      lines.append(
        svg("line", { class: kind, x1: percent(x), y1: percent(y), x2: percent(side), y2: percent(level) }),
        svg("circle", { class: kind, cx: percent(x), cy: percent(y), r: 2 }));
      const text = element("div", `callout ${kind} ${side ? "right" : "left"}`, element("span", "", step.slot_names[slot]), `#${slot}`);
      Object.assign(text, { title }).style.cssText = `top: ${percent(level - room / 2)}; --room: ${100 * room}cqh`;
      labels.append(text);
    }
  };
  return { node, show: time => [show, label].forEach(part => part(time)) };
}

/** The decision that produced the step's action. */
const decisionAt = (version, time) => version.decisions[latest(version.decisions, version.steps[time].planned_at)];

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
  const decisionView = (name, paint) => view(name, size, (pen, time) => {
    const decision = decisionAt(version, time);
    return paint(pen, version.steps[decision.takeover], decision, shapesOf(decision.runs[place], size[1]));
  });
  const forecastView = (name, before, paint, caption) => decisionView(name, (pen, step, decision, shapes) => {
    if (!decision.ahead) return decision.unseen ? "No image to compare with" : "The episode ends here";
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
      pen.globalAlpha = 0.35;
      drawImage(pen, image(step.planned_at));
      pen.globalAlpha = 1;
      for (const [slot, shape] of shapes) {
        const chosen = step.slots.includes(slot);
        if (chosen) drawThrough(pen, shape.area, image(step.planned_at));
        stroke(pen, shape.outline, chosen ? INK : "#7d8699", chosen ? 4 : 1.5);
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

/** `main` has a row for each slot camera, or else one of all cameras. `more` has the other views. */
function viewsOf(version) {
  const others = Object.keys(version.frames[0]).filter(camera => !data.slotCameras.some(({ name }) => name === camera));
  const plain = others.map(camera => cameraView(version, camera));
  if (!data.slotCameras.length) return { main: [plain], more: [] };
  const views = data.slotCameras.map((camera, place) => slotViews(version, camera, place));
  return {
    main: views.map(([slots], place) => [cameraView(version, data.slotCameras[place].name), withCallouts(slots, version, place)]),
    more: [...views.flatMap(own => own.slice(1)), ...plain],
  };
}
