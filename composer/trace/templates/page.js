// Lays out each version of the episode, and keeps them all at one step.

/** Everything that the action depends on. */
function inputsOf(version) {
  const node = element("dl", "inputs");
  const show = time => {
    // A delayed decision acts only after the step that it looked at.
    const at = version.steps[time].planned_at, looked = version.steps[at];
    const step = { ...version.steps[time], step: at, state: looked.state }, hasSlots = step.slot_scores.length > 0;
    const labels = slots => slots.map(slot => step.slot_labels[slot]);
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
      "Way to go": hasSlots && data.endings && "from those slots to where demonstrations end, if they end alike",
      Dropped: step.dropped_slots.length && `${labels(step.dropped_slots).join(", ")} could not be chosen`,
      Forecast: hasSlots && data.foresight && "of those slots, from their last motion and the previous action",
      "Dense features": data.denseCameras.join(", ") || "none",
      ["demonstrated_action" in step ? "Demonstrated state" : "State"]: step.state.map((value, column) => `${data.stateNames[column]}\u00a0${rounded(value)}`).join(", "),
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

/** In a comparison, the version's name, in the colour that its actions have. */
const prefixOf = version => (isComparison ? [Object.assign(element("span", "", `${version.name}: `), { style: `color: ${version.colour}` })] : []);

/** One card with a version's main pictures, and one with its details. Both stay at its last step once it has ended. */
function cardsOf(version) {
  const { steps } = version, { main, more } = viewsOf(version), alert = alertOf(version), inputs = inputsOf(version);
  const nodes = views => views.map(part => part.node);
  const badge = element("span", `badge ${version.outcome.split(" ")[0]}`, `${version.outcome}, ${steps.length} steps`);
  const status = element("span", "status");
  const episode = element("section", "card episode",
    element("h2", "", ...prefixOf(version), version.title),
    element("p", "summary", badge, status),
    alert.node,
    ...main.map(row => element("div", "views", ...nodes(row))));
  episode.style.setProperty("--rows", main.length * data.versions.length);
  const details = element("section", "card details",
    element("h2", "", ...prefixOf(version), "All that reached the head"),
    inputs.node,
    element("div", "more", ...nodes(more)));
  const showing = (node, parts) => time => {
    node.classList.toggle("ended", time >= steps.length);
    parts.forEach(part => part.show(Math.min(time, steps.length - 1)));
  };
  const showStatus = {
    show: time => {
      const { skill, forced } = steps[time];
      const hasEnded = episode.classList.contains("ended");
      status.replaceChildren(...(hasEnded ? [`Ended at step ${time}`] : [swatch(skill), skill, forced ? " (forced)" : ""]));
    },
  };
  return [
    { node: episode, place: "episodes", show: showing(episode, [...main.flat(), alert, showStatus]) },
    { node: details, place: "details", show: showing(details, [...more, inputs]) },
  ];
}

/** Every chart of every version, under one time axis. */
function chartsCard() {
  const heading = (...words) => ({ node: element("h3", "", ...words) });
  const each = (title, draw) => data.versions.flatMap(version => [heading(...prefixOf(version), title), draw(version)]);
  const parts = [
    timeAxis(),
    ...data.versions.map(skillRibbon),
    skillKey(),
    heading("Actions ", actionKey()),
    actionChart(),
    ...data.versions.filter(({ errors }) => errors).map(version => ({ node: element("p", "errors", ...prefixOf(version), version.errors) })),
    ...("value" in data.versions[0].steps[0] ? each("Reward, and the value: the reward that is expected from here on", rewardChart) : []),
    ...each("Each skill’s probability; a stripe marks the one used", skillChart),
    ...(data.slotCameras.length ? each("Slot scores; a stripe marks the chosen", slotChart) : []),
  ];
  const node = element("section", "card", ...parts.map(part => part.node));
  node.style.setProperty("--longest-name", Math.max(...[...data.skills, ...data.actionNames].map(name => name.length)));
  node.style.setProperty("--values", data.versions.length);
  return { node, place: "charts", show: time => parts.forEach(part => part.show?.(time)) };
}

const cards = [...data.versions.flatMap(cardsOf), chartsCard()];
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
for (const { node, place } of cards) document.getElementById(place).append(node);
window.onhashchange = () => seek(Number(location.hash.match(/^#step=(\d+)$/)?.[1] ?? 0));
window.onhashchange();
