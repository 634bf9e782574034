// Lays out each version of the episode, and keeps them all at one step.

/** Everything that the action depends on. */
function inputsOf(version) {
  const node = element("dl", "inputs");
  const show = time => {
    // A delayed decision acts only after the step that it looked at.
    const at = version.steps[time].planned_at, looked = version.steps[at];
    const step = { ...version.steps[time], step: at, state: looked.state }, hasSlots = step.slot_scores.length > 0;
    const labels = slots => slots.map(slot => slotLabel(step, slot));
    const each = step.slot_scores.length / data.slotCameras.length;
    const slots = data.slotCameras.map(({ name }, place) => {
      const own = step.slots.filter(slot => Math.floor(slot / each) === place);
      return `${labels(own).join(" and ") || "none"}; nothing else of “${name}”`;
    });
    const facts = {
      "Decided at": `step ${step.step}`,
      Instruction: step.instruction || "none",
      Skill: data.usesSkill ? step.skill + (step.forced ? " (forced)" : "") : "none: this head takes no skill",
      Slots: slots.join("\n"),
      Steadied: hasSlots && data.steady && "the first camera’s slots were moved to undo any bump, by where it shows the robot",
      Magnified: hasSlots && data.magnify > 1 && `a near miss of where demonstrations end, up to ${data.magnify} times`,
      Dropped: step.dropped_slots.length && `slots ${labels(step.dropped_slots).join(", ")} could not be chosen`,
      Forecast: hasSlots && data.foresight && "of those slots, from their last motion and the previous action",
      "Dense features": data.denseCameras.join(", ") || "none",
      State: step.state.map((value, column) => `${data.stateNames[column] ?? ""}\u00a0${rounded(value)}`.trim()).join(", "),
      History: data.history > 1 && step.step > 0 && `how these have changed since step ${Math.max(0, step.step - (data.history - 1) * data.actionRepeat)}`,
      "Joined to": data.joins && looked.planned_at < at && `the rest of the chunk decided at step ${looked.planned_at}`,
      "Averaged with": step.averaged_with && `the decisions at steps ${step.averaged_with.join(", ")}, each from its own slots and skill`,
      Noise: data.usesNoise && (data.candidates > 1 ? `the best of ${data.candidates} seeded draws` : "one seeded draw"),
    };
    const stated = Object.entries(facts).filter(([, text]) => text);
    node.replaceChildren(...stated.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
  };
  return { node, show };
}

/** Why the step's action is not the head's own, if it is not. */
function alertOf({ steps }) {
  const node = element("p", "alert");
  node.hidden = !steps.some(step => step.held || step.limited.length);
  const show = time => {
    const { held, limited_names: names } = steps[time];
    node.textContent = [held && `Held still: ${held}`, names.length && `Limited: ${names.join(", ")}`].filter(Boolean).join(" · ");
  };
  return { node, show };
}

function card(version) {
  const steps = version.steps, views = viewsOf(version), alert = alertOf(version), parts = [...views, alert];
  const section = (title, ...more) => {
    parts.push(...more);
    return element("div", "", element("h3", "", title), ...more.map(part => part.node));
  };
  const details = [
    section("Skill, and each one's probability", skillRibbon(steps), skillChart(steps)),
    section("All that reached the head", inputsOf(version)),
    ...(steps[0].slot_scores.length ? [section("Slot scores; a stripe marks the chosen", slotChart(steps))] : []),
    section(`Actions${"demonstrated_action" in steps[0] ? "; the demonstration is dashed" : ""}${alert.node.hidden ? "" : "; a bar marks a limit, and shade a hold"}`, actionChart(steps)),
  ];
  const badge = element("span", `badge ${version.outcome.split(" ")[0]}`, `${version.outcome}, ${steps.length} steps`);
  const node = element("section", "card",
    element("h2", "", version.title),
    badge,
    alert.node,
    element("div", data.slotCameras.length > 1 ? "views by-camera" : "views", ...views.map(part => part.node)),
    element("div", "details", ...details));
  return { node, show: time => parts.forEach(part => part.show(Math.min(time, steps.length - 1))) };
}

const length = Math.max(...data.versions.map(version => version.steps.length));
const cards = data.versions.map(card);
const [play, scrubber, clock] = ["play", "scrubber", "clock"].map(id => document.getElementById(id));
const decisions = [...new Set(data.versions.flatMap(version => version.steps.map(step => step.planned_at)))].sort((a, b) => a - b);
let now = 0, timer = null;

function seek(time) {
  scrubber.value = now = Math.max(0, Math.min(time, length - 1));
  clock.textContent = `step ${now} / ${length - 1}${data.fps ? ` · ${(now / data.fps).toFixed(1)} s` : ""}`;
  cards.forEach(({ show }) => show(now));
}

function toggle() {
  if (!timer && now === length - 1) seek(0);
  timer = timer ? clearInterval(timer) : setInterval(() => (now < length - 1 ? seek(now + 1) : toggle()), 1000 / data.playbackRate);
  play.textContent = timer ? "Pause" : "Play";
}

const KEYS = {
  ArrowLeft: () => seek(now - 1),
  ArrowRight: () => seek(now + 1),
  ArrowUp: () => seek(decisions.findLast(time => time < now) ?? 0),
  ArrowDown: () => seek(decisions.find(time => time > now) ?? now),
  Home: () => seek(0),
  End: () => seek(length),
  " ": toggle,
};
document.onkeydown = event => {
  if (!(event.key in KEYS) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
play.onclick = toggle;
scrubber.max = length - 1;
scrubber.oninput = () => seek(scrubber.valueAsNumber);
document.querySelector("main").append(...cards.map(({ node }) => node));
seek(0);
