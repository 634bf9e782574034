// The chart of what each step earned, and of what each decision expected.

function rewardChart(version) {
  const { steps, colour } = version, keys = ["reward", "value"].filter(key => steps.some(step => key in step));
  const marks = keys.flatMap((key, row) => {
    const values = steps.map(step => step[key] ?? 0);
    const low = values.reduce((a, b) => Math.min(a, b), 0), high = values.reduce((a, b) => Math.max(a, b), 0);
    const y = value => row + 0.9 - (0.8 * (value - low)) / (high - low || 1);
    const line = (d, stroke) => svg("path", { d, stroke, fill: "none", "vector-effect": "non-scaling-stroke" });
    return [line(`M0 ${y(0)}H${steps.length}`, "#ccc"), line(`M0 ${y(values[0])}${values.map((value, time) => `V${y(value)}H${time + 1}`).join("")}`, colour)];
  });
  return chart("rewards", [version], keys, rows(keys.length, 36, marks), (step, row) => (keys[row] in step ? rounded(step[keys[row]]) : ""));
}
