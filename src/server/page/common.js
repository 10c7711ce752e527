// What the page's scripts share. Text reaches the page only as text nodes, or through markdown.js.

export const $ = (id) => document.getElementById(id);
export const whole = (number) => Math.round(number).toLocaleString("en");

export function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function button(text, onclick, className = "small") {
  return Object.assign(element("button", text, className), { type: "button", onclick });
}

export function call(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  return fetch(path, { ...options, headers });
}
