// Time runs along every chart, and a click or a drag on one goes to that step.

/** A row of a chart has no more cells than this, which is about its width in pixels. */
const MOST_CELLS = 600;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Rows with a name on the left and the present value on the right. A name may be a function of time. */
function chart({ length }, names, picture, valueAt, isOn = () => false) {
  const cursor = element("div", "cursor"), plot = element("div", "plot", picture, cursor);
  const [labels, values] = [0, 1].map(() => names.map(() => element("li", "")));
  plot.onpointerdown = plot.onpointermove = event => {
    const box = plot.getBoundingClientRect();
    if (event.buttons) seek(Math.floor(((event.clientX - box.left) / box.width) * length));
  };
  const show = time => {
    cursor.style.left = `${(100 * (time + 0.5)) / length}%`;
    names.forEach((name, row) => {
      labels[row].title = labels[row].textContent = typeof name === "function" ? name(time) : name;
      values[row].textContent = valueAt(time, row);
      for (const item of [labels[row], values[row]]) item.classList.toggle("on", isOn(time, row));
    });
  };
  return { node: element("div", "chart", element("ul", "", ...labels), plot, element("ul", "", ...values)), show };
}

function rows({ length }, count, rowHeight, marks) {
  const node = svg("svg", { viewBox: `0 0 ${length} ${count}`, height: count * rowHeight, preserveAspectRatio: "none" });
  for (const mark of marks) node.append(mark); // There may be more than a call takes as arguments.
  return node;
}

/** Stretches of steps over which `key` stays the same. */
function stretches(steps, key) {
  const found = [];
  for (const step of steps) {
    if (found.length && key(found.at(-1).step) === key(step)) found.at(-1).width += 1;
    else found.push({ step, width: 1 });
  }
  return found;
}

/** A cell is darker for a larger share, and has a stripe where its row was chosen. */
function heat(steps, names, share, text, isOn) {
  const each = Math.ceil(steps.length / MOST_CELLS);
  const marks = stretches(steps, step => Math.floor(step.planned_at / each)).flatMap(({ step, width }) => names.flatMap((_, row) => {
    const box = (top, height, more) => svg("rect", { x: step.step, y: row + top, width, height, ...more });
    const cell = box(0.05, 0.9, { fill: "#0072b2", opacity: 0.04 + 0.6 * share(step, row) });
    return isOn(step, row) ? [cell, box(0.4, 0.2, { fill: INK })] : [cell];
  }));
  return chart(steps, names, rows(steps, names.length, 17, marks), (time, row) => text(steps[time], row), (time, row) => isOn(steps[time], row));
}

function skillRibbon(steps) {
  const bands = stretches(steps, step => step.skill).map(({ step, width }) => {
    const band = Object.assign(element("span", "", step.skill), { title: step.skill });
    band.style.width = `${(100 * width) / steps.length}%`;
    band.style.background = COLOURS[data.skills.indexOf(step.skill) % COLOURS.length];
    return band;
  });
  const ribbon = element("div", "ribbon");
  for (const band of bands) ribbon.append(band);
  return chart(steps, ["used"], ribbon, () => "");
}

function skillChart(steps) {
  const chance = (step, row) => step.skill_probs[data.skills[row]];
  const text = (step, row) => `${Math.round(100 * chance(step, row))}%`;
  return heat(steps, data.skills, chance, text, (step, row) => step.skill === data.skills[row]);
}

function slotChart(steps) {
  const BARRED = -100;
  const slots = [...steps[0].slot_scores.keys()].filter(slot => steps.some(step => step.slot_scores[slot] > BARRED || step.dropped_slots.includes(slot)));
  const score = (step, row) => step.slot_scores[slots[row]];
  const share = (step, row) => 1 / (1 + Math.exp(-score(step, row) / 3));
  const text = (step, row) => (score(step, row) > BARRED ? score(step, row).toFixed(1) : "–");
  return heat(steps, slots.map(slot => time => slotLabel(steps[time], slot)), share, text, (step, row) => step.slots.includes(slots[row]));
}

function actionChart(steps) {
  const styles = { demonstrated_action: { stroke: "#d55e00", "stroke-dasharray": "4 3" }, action: { stroke: "#0072b2" } };
  const shown = Object.keys(styles).filter(key => key in steps[0]);
  const marks = steps[0].action.flatMap((_, column) => {
    const values = data.versions.flatMap(version => version.steps.flatMap(step => shown.map(key => step[key][column])));
    const [low, high] = [Math.min, Math.max].map(extreme => values.reduce((a, b) => extreme(a, b)));
    // At least the demonstrations' range, so that a column's jitter does not look like motion.
    const y = value => column + 0.5 - (0.8 * (value - (low + high) / 2)) / Math.max(high - low, data.actionSpans[column]);
    const boxes = (isOn, top, height) => stretches(steps, isOn).filter(({ step }) => isOn(step))
      .map(({ step, width }) => `M${step.step} ${column + top}h${width}v${height}h${-width}z`).join("");
    return [
      svg("rect", { x: 0, y: column + 0.04, width: steps.length, height: 0.92, fill: "#f4f5f8" }),
      svg("path", { class: "held", d: boxes(step => step.held !== "", 0.04, 0.92), fill: "#fbe6d6" }),
      svg("path", { class: "limited", d: boxes(step => step.limited.includes(column), 0.82, 0.14), fill: ALERT }),
      ...shown.map(key => svg("polyline", { ...styles[key], points: steps.map(step => `${step.step + 0.5},${y(step[key][column])}`).join(" ") })),
    ];
  });
  const names = data.actionNames, isLimited = (time, column) => steps[time].limited.includes(column);
  return chart(steps, names, rows(steps, names.length, 30, marks), (time, column) => rounded(steps[time].action[column]), isLimited);
}
