// The chart of actions. In a recorded episode it has whole chunks in place of the actions one by one,
// which would follow the demonstration whatever the policy saw.

const isRecorded = "demonstrated_action" in data.versions[0].steps[0];
const DEMONSTRATED = { class: "demonstrated", stroke: INK, "stroke-dasharray": "4 3" }, STILL = { class: "still", stroke: "#e69f00" };

function actionKey() {
  const sample = (mark, text) => element("span", "", svg("svg", { width: 18, height: 10 }, mark), text);
  const line = (style, text) => sample(svg("polyline", { ...style, class: "", points: "0,5 18,5" }), text);
  const box = (fill, y, text) => sample(svg("rect", { fill, y, width: 18, height: 10 }), text);
  const happens = isTrue => data.versions.some(({ steps }) => steps.some(isTrue));
  const names = ({ name }) => [isComparison && name.toLowerCase(), isRecorded && (isComparison ? "chunks" : "predicted chunks")].filter(Boolean).join(" ");
  return element("span", "key", ...[
    ...data.versions.map(version => names(version) && line({ stroke: version.colour }, names(version))),
    isRecorded && line(DEMONSTRATED, "demonstration"),
    isRecorded && line(STILL, "holding still"),
    happens(step => step.limited.length) && box(ALERT, 7, "limited"),
    happens(step => step.held) && box("#fbe6d6", 0, "held"),
  ].filter(Boolean));
}

/** A line is a style, its first step and its actions. These are a decision's chunk and its baseline. */
function chunkLines({ predictions, colour }, start) {
  const { chunk, still } = predictions[start];
  return [[STILL, start, chunk.map(() => still)], [{ class: "chunk", stroke: colour }, start, chunk]];
}

/** The decisions whose chunks follow each other without overlap. */
function tiling({ predictions }) {
  const starts = [];
  for (const start of Object.keys(predictions).map(Number)) {
    if (!starts.length || start >= starts.at(-1) + predictions[starts.at(-1)].chunk.length) starts.push(start);
  }
  return starts;
}

function actionChart() {
  const { versions, actionNames: names } = data;
  const lines = isRecorded
    ? [[DEMONSTRATED, 0, versions[0].steps.map(step => step.demonstrated_action)], ...versions.flatMap(version => tiling(version).flatMap(start => chunkLines(version, start)))]
    : versions.map(({ steps, colour }) => [{ class: "executed", stroke: colour }, 0, steps.map(step => step.action)]).reverse();
  const actions = [...lines.flatMap(line => line[2]), ...versions.flatMap(({ predictions }) => Object.values(predictions).flatMap(({ chunk }) => chunk))];
  const scales = names.map((_, column) => {
    const [low, high] = [Math.min, Math.max].map(extreme => actions.map(action => action[column]).reduce((a, b) => extreme(a, b)));
    // At least the demonstrations' range, so that a column's jitter does not look like motion.
    return value => column + 0.5 - (0.8 * (value - (low + high) / 2)) / Math.max(high - low, data.actionSpans[column]);
  });
  const drawn = ([style, start, actions]) => scales.map((y, column) => svg("polyline", {
    ...style, points: actions.map((action, time) => `${start + time + 0.5},${y(action[column])}`).join(" "),
  }));
  const grounds = names.flatMap((_, column) => {
    const boxes = (isOn, top, height) => versions.flatMap(({ steps }) => stretches(steps, isOn)).filter(({ step }) => isOn(step))
      .map(({ step, width }) => `M${step.step} ${column + top}h${width}v${height}h${-width}z`).join("");
    return [
      svg("rect", { x: 0, y: column + 0.04, width: length, height: 0.92, fill: "#f4f5f8" }),
      svg("path", { class: "held", d: boxes(step => step.held !== "", 0.04, 0.92), fill: "#fbe6d6" }),
      svg("path", { class: "limited", d: boxes(step => step.limited.includes(column), 0.82, 0.14), fill: ALERT }),
    ];
  });
  const present = svg("g", { class: "present" });
  const picture = rows(names.length, isRecorded ? 40 : 26, [...grounds, ...lines.flatMap(drawn), present]);
  const { node, show } = chart("actions", versions, names, picture, (step, column) => rounded(step.action[column]), (step, column) => step.limited.includes(column));
  const showChunks = time => present.replaceChildren(...versions.flatMap(version => chunkLines(version, latest(version.predictions, version.steps[time].planned_at)).flatMap(drawn)));
  return { node, show: time => (isRecorded ? [show, showChunks] : [show]).forEach(part => part(time)) };
}
