// Renders a reply's Markdown, without raw HTML and without images.
import { button, element } from "./common.js";

const highlight = (code, language) => (hljs.getLanguage(language) ? hljs.highlight(language, code, true).value : "");
const markdown = markdownit({ html: false, breaks: true, highlight }).disable("image");
markdown.validateLink = (url) => /^(https?|mailto):/i.test(url);

// The content security policy forbids the style attribute that aligns a column.
markdown.core.ruler.push("align", ({ tokens }) => {
  for (const token of tokens) {
    const style = token.attrGet("style");
    if (style) token.attrs = [["class", style.split(":").pop()]];
  }
});

// This is the only source of HTML that the content security policy accepts.
const rules = { createHTML: (text) => markdown.render(text) };
const policy = window.trustedTypes?.createPolicy("markdown", rules) ?? rules;

async function copy(code, control) {
  // A page that is not on loopback or HTTPS has no clipboard object.
  getSelection().selectAllChildren(code);
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  control.textContent = navigator.clipboard ? "Copied" : "Selected";
  if (navigator.clipboard) getSelection().removeAllRanges();
  setTimeout(() => (control.textContent = "Copy"), 1500);
}

export function showMarkdown(target, text) {
  target.innerHTML = policy.createHTML(text);
  for (const link of target.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const code of target.querySelectorAll("pre > code")) {
    const [block, frame, bar] = [code.parentElement, element("div", "", "code"), element("div", "", "code-bar")];
    const control = button("Copy", () => copy(code, control));
    bar.append(element("span", code.className.replace("language-", "")), control);
    block.replaceWith(frame);
    frame.append(bar, block);
  }
}
