"use strict";

function sortBy(header, collator) {
  const table = header.closest("table");
  const ascending = header.getAttribute("aria-sort") !== "ascending";
  const compare = header.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const keyed = [...table.tBodies[0].rows].map((row) => [row.cells[header.cellIndex].textContent, row]);
  keyed.sort(([a], [b]) => (ascending ? compare(a, b) : compare(b, a)));
  table.tBodies[0].replaceChildren(...keyed.map(([, row]) => row));
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

function offerSorting(section) {
  const collator = new Intl.Collator("en", { numeric: true });
  for (const header of section.querySelectorAll("th")) {
    const button = document.createElement("button");
    button.textContent = header.textContent;
    button.addEventListener("click", () => sortBy(header, collator));
    header.replaceChildren(button);
  }
}

function offerFiltering(section) {
  const search = section.querySelector("input");
  const check = section.querySelector("select");
  const cases = [...section.querySelectorAll("tbody tr")].map((row) => ({
    row,
    checks: row.dataset.checks.split(" "),
    // The last cell names the checks, which have a filter of their own.
    text: [...row.cells].slice(0, -1).map((cell) => cell.textContent.toLowerCase()).join(" "),
  }));

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const { row, checks, text } of cases) {
      const named = !check.value || checks.includes(check.value);
      row.hidden = !(named && words.every((word) => text.includes(word)));
    }
    for (const list of section.querySelectorAll(".tall")) {
      list.hidden = !list.querySelector("tbody tr:not([hidden])");
    }
    const shown = cases.filter(({ row }) => !row.hidden).length;
    section.querySelector("output").value =
      `${shown.toLocaleString("en")} of ${cases.length.toLocaleString("en")} listed`;
  }

  search.addEventListener("input", filter);
  check.addEventListener("change", filter);
  for (const link of document.querySelectorAll("a[data-check]")) {
    link.addEventListener("click", () => {
      search.value = "";
      check.value = link.dataset.check;
      filter();
    });
  }
  section.querySelector(".filters").hidden = false;
  filter();
}

const section = document.getElementById("cases");
if (section) {
  offerSorting(section);
  offerFiltering(section);
}
