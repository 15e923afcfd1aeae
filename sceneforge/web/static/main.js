// Starts the three views, and sends keys, dropped files and pasted images to the one that is shown.

import { isImageName } from "./api.js";
import { GrammarView } from "./grammar.js";
import { dismiss } from "./notice.js";
import { PhotoView } from "./photo.js";
import { SceneView } from "./scene.js";

const rootOf = (name) => document.querySelector(`main[data-view="${name}"]`);
const views = {
  grammar: new GrammarView(rootOf("grammar"), openIn),
  scene: new SceneView(rootOf("scene"), openIn),
  photo: new PhotoView(rootOf("photo")),
};
let current = null;

function show(name) {
  for (const each of Object.keys(views)) {
    rootOf(each).hidden = each !== name;
    document.querySelector(`nav a[href="#${each}"]`).ariaCurrent = each === name ? "page" : null;
  }
  if (current !== name) dismiss();
  current = name;
}

function route() {
  const name = location.hash.slice(1);
  show(Object.hasOwn(views, name) ? name : "grammar");
  views[current].enter();
}

function openIn(name, file) {
  if (current !== name) history.pushState(null, "", `#${name}`);
  show(name);
  views[name].open(file);
}

function receive(event, [file]) {
  if (!file) return;
  event.preventDefault();
  const isPhoto = current === "photo" && isImageName(file.name);
  openIn(/\.ya?ml$/i.test(file.name) ? "grammar" : isPhoto ? "photo" : "scene", file);
}

addEventListener("hashchange", route);
addEventListener("paste", (event) => receive(event, event.clipboardData.files));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  receive(event, event.dataTransfer.files);
});
addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.firstElementChild.contains(target);
});
addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (menu && event.key === "Escape") {
    menu.open = false;
    menu.firstElementChild.focus();
  } else if (!event.altKey && !event.target.matches("input, textarea, select") && views[current].press?.(event)) {
    event.preventDefault();
  }
});
route();
