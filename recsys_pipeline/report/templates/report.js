// A chart is drawn when it is first shown, because a hidden one has no width.
function drawCharts() {
  for (const place of document.querySelectorAll(".chart:not([data-drawn])")) {
    if (place.closest("[hidden], details:not([open])")) continue;
    place.dataset.drawn = "started";
    const spec = JSON.parse(place.nextElementSibling.textContent);
    vegaEmbed(place, spec, { actions: false, renderer: "svg" }).then(({ view }) => {
      // A finger cannot hover, so a tap shows the tooltip.
      view.addEventListener("click", (event, item) => view.tooltip()(null, event, item, item?.tooltip));
      for (const menu of place.querySelectorAll("select")) menu.autocomplete = "off";
      for (const [name, rule] of Object.entries(spec.usermeta?.enabledWhen ?? {})) {
        const menu = place.querySelector(`select[name=${name}]`);
        const update = () => (menu.disabled = !rule.values.includes(view.signal(rule.signal)));
        view.addSignalListener(rule.signal, update);
        update();
      }
      place.dataset.drawn = "yes";
    });
  }
}

function followMenus() {
  for (const menu of document.querySelectorAll(".switch > label > select")) {
    const panels = menu.closest(".switch").querySelectorAll(":scope > .panel");
    panels.forEach((panel, at) => (panel.hidden = at !== menu.selectedIndex));
  }
  for (const menu of document.querySelectorAll(".filter select")) {
    for (const row of menu.closest(".table").querySelectorAll("tbody tr")) {
      row.hidden = menu.selectedIndex > 0 && row.dataset.group !== menu.value;
    }
  }
  // A chart that was hidden while the window changed has lost its width, and measures it again on this event.
  dispatchEvent(new Event("resize"));
  drawCharts();
}

function sortBy(head, order) {
  for (const other of head.parentNode.children) other.ariaSort = null;
  head.ariaSort = order;
  const body = head.closest("table").tBodies[0];
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[head.cellIndex]);
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // blanks go last
    const difference = a.dataset.n && b.dataset.n ? a.dataset.n - b.dataset.n : a.textContent.localeCompare(b.textContent);
    return order === "ascending" ? difference : -difference;
  };
  body.append(...[...body.rows].sort(compare));
  head.closest(".scroll").scrollTop = 0;
}

// A table and those that take its place in the other panels. They share their filter and their order.
function twins(table) {
  const panel = table.closest(".panel");
  if (!panel) return [table];
  const place = [...panel.querySelectorAll(".table")].indexOf(table);
  return [...panel.parentNode.querySelectorAll(":scope > .panel")].flatMap((other) => other.querySelectorAll(".table")[place] ?? []);
}

for (const menu of document.querySelectorAll(".switch > label > select")) menu.addEventListener("change", followMenus);
for (const menu of document.querySelectorAll(".filter select")) {
  menu.addEventListener("change", () => {
    for (const table of twins(menu.closest(".table"))) {
      const other = table.querySelector(".filter select");
      if (other) other.selectedIndex = Math.max(0, [...other.options].findIndex((option) => option.value === menu.value));
      table.querySelector(".scroll").scrollTop = 0;
    }
    followMenus();
  });
}
// After Back, the browser puts the menus as they were left, and sends no change event.
addEventListener("pageshow", () => setTimeout(followMenus));

for (const head of document.querySelectorAll("th")) {
  head.addEventListener("click", () => {
    const order = { ascending: "descending", descending: "ascending" }[head.ariaSort] ?? head.dataset.best;
    for (const other of twins(head.closest(".table")).flatMap((table) => [...table.querySelectorAll("th")])) {
      if (other.textContent === head.textContent) sortBy(other, order);
    }
  });
}

// A link unfolds what it leads to, also when that is the address already.
function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  for (const folded of [target.closest("section")?.firstElementChild, target.closest("details")]) {
    if (folded) folded.open = true;
  }
  target.scrollIntoView();
}

for (const link of document.querySelectorAll("a[href^='#']")) link.addEventListener("click", () => unfold(link.hash));
addEventListener("hashchange", () => unfold(location.hash));
const sections = document.querySelectorAll("section > details");
for (const section of sections) section.addEventListener("toggle", followMenus);

addEventListener("scroll", () => document.getElementById("vg-tooltip-element")?.classList.remove("visible"), true);

addEventListener("beforeprint", () => {
  for (const section of sections) section.open = true;
  followMenus();
});

drawCharts();
unfold(location.hash);
