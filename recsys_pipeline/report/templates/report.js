// A chart is drawn when it is first shown, because a hidden one has no width.
function drawCharts() {
  for (const place of document.querySelectorAll(".chart:not([data-drawn])")) {
    if (place.closest("[hidden]")) continue;
    place.dataset.drawn = "started";
    const spec = JSON.parse(place.nextElementSibling.textContent);
    vegaEmbed(place, spec, { actions: false, renderer: "svg" }).then(() => (place.dataset.drawn = "yes"));
  }
}

for (const menu of document.querySelectorAll(".switch > label > select")) {
  menu.addEventListener("change", () => {
    const panels = menu.closest(".switch").querySelectorAll(":scope > .panel");
    panels.forEach((panel, at) => (panel.hidden = at !== menu.selectedIndex));
    drawCharts();
  });
}

for (const head of document.querySelectorAll("th")) {
  head.addEventListener("click", () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.parentNode.children) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = head.closest("table").tBodies[0];
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[head.cellIndex]);
      return sign * (a.dataset.n && b.dataset.n ? a.dataset.n - b.dataset.n : a.textContent.localeCompare(b.textContent));
    };
    body.append(...[...body.rows].sort(compare));
  });
}

drawCharts();
