// The one place where errors appear.

import { h, icon } from "./dom.js";

const notice = document.getElementById("notice");

/** Show a message, with a button if `action` is `{text, run}`. */
export function tell(message, action = null) {
  const act = () => (dismiss(), action.run());
  notice.replaceChildren(
    h("span", {}, message),
    action ? h("button", { onclick: act }, action.text) : "",
    h("button", { class: "quiet", "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
  );
  notice.hidden = false;
}

export function dismiss() {
  notice.hidden = true;
}

addEventListener("unhandledrejection", ({ reason }) => tell(reason?.message ?? String(reason)));
addEventListener("error", ({ message }) => tell(message));
addEventListener("keydown", ({ key }) => key === "Escape" && dismiss());
