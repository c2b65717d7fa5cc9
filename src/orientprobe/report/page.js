// Narrows the page to a model or a set, folds long lists, and keeps wide tables in sight. Without it, all is shown.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const menus = all("select"), seen = JSON.parse(document.querySelector("main").dataset.seen);

function isAboutTheChoice(item, choice) {
  // An item that names only sets is about the models that saw them, and the other way round.
  const about = JSON.parse(item.dataset.about);
  const fits = (number, side) =>
    (!about[side].length || about[side].includes(number)) && (choice[side] < 0 || choice[side] === number);
  return choice.every(number => number < 0) || seen.some(pair => pair.every(fits));
}

function addNote(list, tag, text) {
  const note = Object.assign(document.createElement(tag), { className: "added", textContent: text });
  return list.appendChild(note);
}

function fold(list, items) {
  const rest = items.slice(list.dataset.first);
  if (list.dataset.isOpen || rest.length < 3) return;
  rest.forEach(item => item.classList.add("folded"));
  const button = addNote(list, "button", `Show all ${items.length} ${list.dataset.list}`);
  button.onclick = () => {
    list.dataset.isOpen = true;
    rest.forEach(item => item.classList.remove("folded"));
    fitTables();
    Object.assign(rest[0], { tabIndex: -1 }).focus();
    button.remove();
  };
}

function fitTables() {
  const tables = all(".table");
  const tooWide = () => tables.filter(each => each.scrollWidth > each.clientWidth);
  tables.forEach(each => each.classList.remove("wrapped", "cards"));
  tooWide().forEach(each => each.classList.add("wrapped"));
  for (const each of tooWide()) {
    const columns = all("th", each).map(cell => cell.textContent);
    all("td:not([data-column])", each).forEach(cell => (cell.dataset.column = columns[cell.cellIndex]));
    each.classList.add("cards");
  }
}

function showTheChoice() {
  const query = new URLSearchParams(location.search);
  for (const menu of menus) {
    menu.value = query.get(menu.id) ?? "";
    menu.selectedIndex = Math.max(menu.selectedIndex, 0);
  }
  const choice = ["model", "set"].map(kind => (menus.find(menu => menu.id === kind)?.selectedIndex ?? 0) - 1);
  const name = menus.map(menu => menu.value).filter(Boolean).join(" on ");
  Object.assign(document.getElementById("narrowed"), {
    hidden: !name,
    textContent: `This shows only what is about ${name}, also where that is compared with others.`,
  });
  all(".added").forEach(note => note.remove());
  for (const item of all("[data-about]")) {
    item.hidden = !isAboutTheChoice(item, choice);
    item.classList.remove("folded");
  }
  for (const list of all("[data-list]")) {
    const items = all("[data-about]:not([hidden])", list);
    all(":scope > :is(table, .body, .note)", list).forEach(part => (part.hidden = !items.length));
    if (list.dataset.first) fold(list, items);
    if (name && !items.length) {
      const title = list.querySelector(":scope > table > caption")?.textContent;
      const text = `${title ? `${title}: no` : "No"} ${list.dataset.list} here are about ${name}.`;
      addNote(list, list.matches("ul") ? "li" : "p", text).classList.add("empty");
    }
  }
  fitTables();
}

for (const menu of menus) {
  menu.onchange = () => {
    const address = new URL(location);
    address.search = new URLSearchParams(menus.filter(each => each.value).map(each => [each.id, each.value]));
    history.pushState(null, "", address);
    showTheChoice();
  };
}
addEventListener("popstate", showTheChoice);
addEventListener("resize", fitTables);
showTheChoice();
