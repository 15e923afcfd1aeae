// A text area over a coloured, numbered copy of its text, in which one line can be marked as wrong.

import { h } from "./dom.js";

const TOKENS = /(?<comment>(?<!\S)#.*)|(?<key>[\w-]+(?=:(?:\s|$)))|(?<figure>(?<![\w.])-?\d[\d.]*)|[\w-]+|./gu;
const MOST_COLOURED = 50_000;

function coloured(line) {
  return [...line.matchAll(TOKENS)].map((token) => {
    const kind = Object.keys(token.groups).find((name) => token.groups[name]);
    return kind ? h("span", { class: kind }, token[0]) : token[0];
  });
}

export class CodeEditor {
  constructor(root, changed) {
    this.area = root.querySelector("textarea");
    this.lines = root.querySelector(".lines");
    this.area.oninput = () => {
      this.draw();
      changed(this.area.value);
    };
    this.area.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      const before = this.area.value.slice(0, this.area.selectionStart);
      const line = before.slice(before.lastIndexOf("\n") + 1);
      event.preventDefault();
      document.execCommand("insertText", false, `\n${line.match(/^ */)[0]}${line.endsWith(":") ? "  " : ""}`);
    };
  }

  set text(text) {
    this.area.value = text;
    this.draw();
  }

  /** Replace the text as if it were typed, so that the browser can undo it. */
  retype(text) {
    this.area.focus();
    this.area.select();
    document.execCommand("insertText", false, text);
    this.area.setSelectionRange(0, 0);
    this.lines.firstElementChild.scrollIntoView({ block: "nearest" });
  }

  draw() {
    const plain = this.area.value.length > MOST_COLOURED;
    const rows = document.createDocumentFragment();
    for (const line of this.area.value.split("\n")) rows.append(h("div", {}, plain ? line : coloured(line)));
    this.lines.replaceChildren(rows);
  }

  /** Mark a line, counted from 1, or none. The end of the text stands for any line beyond it. */
  mark(number) {
    this.lines.querySelector(".wrong")?.classList.remove("wrong");
    if (number) this.row(number).classList.add("wrong");
  }

  visit(number) {
    const start = this.area.value.split("\n", number - 1).reduce((sum, line) => sum + line.length + 1, 0);
    this.area.setSelectionRange(start, start);
    this.area.focus({ preventScroll: true });
    this.row(number).scrollIntoView({ block: "center" });
  }

  row(number) {
    return this.lines.children[number - 1] ?? this.lines.lastElementChild;
  }
}
