// Charts of what the policy chose: its skills and its slots.

/** A row of a chart has no more cells than this, which is about its width in pixels. */
const MOST_CELLS = 600;
/** Far apart in hue or lightness. Text on the dark ones is white. */
const SKILL_COLOURS = ["#911eb4", "#008080", "#fabed4", "#ffe119", "#4363d8", "#f58231", "#3cb44b", "#e6194b", "#42d4f4", "#800000", "#a9a9a9", "#000075", "#f032e6", "#9a6324", "#aaffc3", "#222222"];
const DARK = new Set(["#911eb4", "#008080", "#4363d8", "#e6194b", "#800000", "#000075", "#9a6324", "#222222"]);

function inColourOf(skill, node) {
  const background = SKILL_COLOURS[data.skills.indexOf(skill) % SKILL_COLOURS.length];
  Object.assign(node.style, { background, color: DARK.has(background) ? "white" : "black" });
  return Object.assign(node, { title: skill });
}

const swatch = skill => inColourOf(skill, element("i", "swatch"));

/** The skill in use over time. A band shows its name only where all of it fits. */
function skillRibbon(version) {
  const { steps, overruled } = version, ribbon = element("div", "bands");
  for (const { step, width } of stretches(steps, step => step.skill)) {
    ribbon.append(inColourOf(step.skill, stretchBox("band", step.step, step.step + width, element("span", "", step.skill))));
  }
  const made = chart("ribbon", [version], [isComparison ? `${version.name} skill` : "Skill"], ribbon);
  // A note stands on the side of its step that has more room.
  const note = (time, text) => made.plot.append(time < length / 2 ? stretchBox("note", time, length, text) : stretchBox("note before", 0, time, text));
  if (overruled) note(overruled[0], overruled[1]);
  if (steps.length < length) made.plot.querySelector(".after-end").append(element("span", "", `ended at ${steps.length - 1}`));
  made.node.classList.toggle("noted", Boolean(overruled));
  return made;
}

function skillKey() {
  const used = new Set(data.versions.flatMap(({ steps }) => steps.map(step => step.skill)));
  return { node: element("p", "key skills", ...data.skills.filter(skill => used.has(skill)).map(skill => element("span", "", swatch(skill), skill))) };
}

/** A cell is darker for a larger share, and has a stripe where its row was chosen. */
function heat(version, names, share, text, isOn) {
  const each = Math.ceil(length / MOST_CELLS);
  const marks = stretches(version.steps, step => Math.floor(step.planned_at / each)).flatMap(({ step, width }) => names.flatMap((_, row) => {
    const box = (top, height, more) => svg("rect", { x: step.step, y: row + top, width, height, ...more });
    const cell = box(0.05, 0.9, { fill: version.colour, opacity: 0.04 + 0.6 * share(step, row) });
    return isOn(step, row) ? [cell, box(0.4, 0.2, { fill: INK })] : [cell];
  }));
  return chart("heat", [version], names, rows(names.length, 14, marks), text, isOn);
}

function skillChart(version) {
  const chance = (step, row) => step.skill_probs[data.skills[row]];
  const text = (step, row) => `${Math.round(100 * chance(step, row))}%`;
  return heat(version, data.skills, chance, text, (step, row) => step.skill === data.skills[row]);
}

function slotChart(version) {
  const BARRED = -100, { steps } = version;
  const slots = [...steps[0].slot_scores.keys()].filter(slot => steps.some(step => step.slot_scores[slot] > BARRED || step.dropped_slots.includes(slot)));
  const score = (step, row) => step.slot_scores[slots[row]];
  const share = (step, row) => 1 / (1 + Math.exp(-score(step, row) / 3));
  const text = (step, row) => (score(step, row) > BARRED ? score(step, row).toFixed(1) : "–");
  return heat(version, slots.map(slot => step => step.slot_labels[slot]), share, text, (step, row) => step.slots.includes(slots[row]));
}
