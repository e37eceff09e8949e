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

function readCase(row) {
  const texts = new Map([...row.cells].map((cell) => [cell.dataset.name, cell.textContent.toLowerCase()]));
  // These two have a filter of their own.
  texts.delete("named by");
  texts.delete("change");
  return {
    row,
    id: texts.get("case"),
    answer: texts.get("answer") ?? texts.get("action"),
    gold: texts.get("gold") ?? texts.get("right action"),
    filters: row.dataset.filters.split(" "),
    text: [...texts.values()].join(" "),
  };
}

// A search that names a whole id is a list of ids. Any other is words that must all be found.
function matcher(search, knownIds) {
  const labels = [];
  const rest = search.toLowerCase().replace(/(?<!\S)(answer|gold):\s*(?:"([^"]*)"|(\S*))/g, (_, column, quoted, bare) => {
    labels.push([column, quoted ?? bare]);
    return "";
  });
  const words = rest.split(/[\s,]+/).filter(Boolean);
  const spellings = [...words, ...rest.split(","), rest].map((word) => word.trim());
  const ids = new Set(spellings.filter((word) => knownIds.has(word)));
  return (listed) =>
    labels.every(([column, label]) => !label || listed[column] === label) &&
    (ids.size ? ids.has(listed.id) : words.every((word) => listed.text.includes(word)));
}

function offerFiltering(section) {
  const search = section.querySelector("input");
  const choice = section.querySelector("select");
  const cases = [...section.querySelectorAll("tbody tr")].map(readCase);
  const knownIds = new Set(cases.map(({ id }) => id));

  function filter() {
    const matches = matcher(search.value, knownIds);
    for (const listed of cases) {
      listed.row.hidden = !((!choice.value || listed.filters.includes(choice.value)) && matches(listed));
    }
    for (const list of section.querySelectorAll(".tall")) {
      list.hidden = !list.querySelector("tbody tr:not([hidden])");
    }
    const shown = cases.filter(({ row }) => !row.hidden).length;
    section.querySelector("textarea").hidden = true;
    section.querySelector("output").value =
      `${shown.toLocaleString("en")} of ${cases.length.toLocaleString("en")} listed`;
  }

  search.addEventListener("input", filter);
  choice.addEventListener("change", filter);
  for (const link of document.querySelectorAll("a[data-filter]")) {
    link.addEventListener("click", () => {
      search.value = "";
      choice.value = link.dataset.filter;
      filter();
    });
  }
  section.querySelector(".filters").hidden = false;
  filter();
}

// The clipboard API is missing on plain HTTP and in frames. A selection can be copied anywhere.
function offerCopying(section) {
  const box = section.querySelector("textarea");
  section.querySelector(".filters button").addEventListener("click", () => {
    const rows = section.querySelectorAll("tbody tr:not([hidden])");
    const ids = new Set([...rows].map((row) => row.cells[0].textContent));
    box.value = [...ids].join("\n");
    box.hidden = false;
    box.select();
    const fate = document.execCommand("copy") ? "copied" : "selected";
    section.querySelector("output").value = `${ids.size.toLocaleString("en")} ${fate}`;
  });
}

const section = document.getElementById("cases");
if (section) {
  offerSorting(section);
  offerFiltering(section);
  offerCopying(section);
}
