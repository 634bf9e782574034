// The frame that all charts share. Time runs along each on one scale, and a click or a drag goes to that step.

const MOST_TICKS = 6;

/** A box over the steps from `start` up to `end`. */
function stretchBox(className, start, end, ...children) {
  const node = element("div", className, ...children);
  Object.assign(node.style, { left: percent(start / length), width: percent((end - start) / length) });
  return node;
}

/**
 * Rows with a name on the left and each version's present value on the right. A name may be a function of the step.
 * A line marks where an intervention began, and hatching the time after all of `versions` have ended.
 */
function chart(className, versions, names, picture, valueOf = () => "", isOn = () => false) {
  const cursor = element("div", "cursor"), plot = element("div", "plot", picture);
  const end = Math.max(...versions.map(({ steps }) => steps.length));
  if (end < length) plot.append(stretchBox("after-end", end, length));
  for (const { overruled, steps } of versions) if (overruled) plot.append(stretchBox("overruled", overruled[0], steps.length));
  plot.append(cursor);
  plot.onpointerdown = plot.onpointermove = event => {
    const box = plot.getBoundingClientRect();
    if (event.buttons) seek(Math.floor(((event.clientX - box.left) / box.width) * length));
  };
  const list = () => element("ul", "", ...names.map(() => element("li", "")));
  const labels = list(), values = versions.map(list);
  if (versions.length > 1) versions.forEach(({ colour }, place) => (values[place].style.color = colour));
  const show = time => {
    cursor.style.left = percent((time + 0.5) / length);
    const steps = versions.map(version => version.steps[time]);
    names.forEach((name, row) => {
      const label = labels.children[row];
      label.title = label.textContent = typeof name === "function" ? name(steps[0] ?? versions[0].steps.at(-1)) : name;
      label.classList.toggle("on", steps.some(step => step && isOn(step, row)));
      steps.forEach((step, place) => (values[place].children[row].textContent = step ? valueOf(step, row) : ""));
    });
  };
  return { node: element("div", `chart ${className}`, labels, plot, element("div", "values", ...values)), plot, show };
}

/** A drawing in which x counts steps and y counts rows. */
function rows(count, rowHeight, marks) {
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

function timeAxis() {
  const least = Math.max(1, length / MOST_TICKS), power = 10 ** Math.floor(Math.log10(least));
  const gap = [1, 2, 5, 10].map(factor => factor * power).find(size => size >= least);
  const ticks = element("div", "ticks");
  for (let time = 0; time < length; time += gap) ticks.append(stretchBox("tick", time, time + 1, element("span", "", `${time}`)));
  return chart("axis", data.versions, [data.fps ? `Step (${rounded(data.fps)} a second)` : "Step"], ticks);
}
