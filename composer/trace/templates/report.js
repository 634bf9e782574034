// Filters each run's list of episodes. Without this script, the whole list is shown.

const FIRST_ROWS = 15;

for (const list of document.querySelectorAll(".episodes")) {
  const rows = [...list.querySelectorAll("tbody tr")];
  const [filters, search, count, more] = [".filters", "input", "output", "button"].map(s => list.querySelector(s));
  const menus = [...filters.querySelectorAll("select")];
  let most = FIRST_ROWS;

  const matches = row =>
    menus.every(menu => !menu.value || row.dataset[menu.name] === menu.value) &&
    row.textContent.toLowerCase().includes(search.value.trim().toLowerCase());

  const update = () => {
    const matching = rows.filter(matches);
    const shown = new Set(matching.slice(0, most));
    for (const row of rows) row.hidden = !shown.has(row);
    count.value = `Showing ${shown.size} of ${rows.length} episodes`;
    more.textContent = `Show all ${matching.length}`;
    more.hidden = shown.size === matching.length;
  };

  filters.hidden = false;
  filters.addEventListener("input", update);
  more.addEventListener("click", () => { most = Infinity; update(); });
  // After the back button, a browser restores the filters only once the script has run.
  addEventListener("pageshow", () => setTimeout(update));
  for (const row of rows) {
    row.addEventListener("click", event => {
      if (!event.target.closest("a") && getSelection().isCollapsed) row.querySelector("a")?.click();
    });
  }
  update();
}
